"""Fit a user's query into a subquery, on engines that allow no WITH or ORDER BY there.

The query's text stays as it was typed.
"""

import sqlglot
from sqlglot.tokenizer_core import Token, TokenType


def split_with(query: str, dialect: str) -> tuple[str, str]:
    """A query's WITH clause, or "" if it has none, and the rest of the query."""
    tokens = _outermost(query, dialect)
    if tokens and tokens[0].token_type == TokenType.WITH:
        start = next((t.start for t in tokens if t.token_type == TokenType.SELECT), 0)
        return query[:start], query[start:]
    return "", query


def only_sorts(query: str, dialect: str) -> bool:
    """Whether a query ends in an ORDER BY with no TOP or OFFSET, so it only sorts the rows."""
    kinds = {token.token_type for token in _outermost(query, dialect)}
    return TokenType.ORDER_BY in kinds and kinds.isdisjoint({TokenType.TOP, TokenType.OFFSET})


def _outermost(query: str, dialect: str) -> list[Token]:
    """The tokens that are outside all parentheses."""
    try:
        tokens = sqlglot.tokenize(query, read=dialect)
    except sqlglot.errors.TokenError:
        return []  # the source will say what is wrong with it
    depth, outermost = 0, []
    for token in tokens:
        depth += (token.token_type == TokenType.L_PAREN) - (token.token_type == TokenType.R_PAREN)
        if not depth:
            outermost.append(token)
    return outermost
