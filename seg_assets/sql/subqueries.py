"""Fit a user's query inside another, for engines that take less there. Its text stays as typed."""

import sqlglot
from sqlglot.tokenizer_core import Token, TokenType


def split_with(query: str, dialect: str) -> tuple[str, str]:
    """The WITH clause, if there is one, and the rest."""
    words = _outermost(query, dialect)
    if words and words[0].token_type == TokenType.WITH:
        start = next((w.start for w in words if w.token_type == TokenType.SELECT), 0)
        return query[:start], query[start:]
    return "", query


def only_sorts(query: str, dialect: str) -> bool:
    """Whether it ends in an ORDER BY that picks no rows."""
    kinds = {word.token_type for word in _outermost(query, dialect)}
    return TokenType.ORDER_BY in kinds and kinds.isdisjoint({TokenType.TOP, TokenType.OFFSET})


def _outermost(query: str, dialect: str) -> list[Token]:
    try:
        tokens = sqlglot.tokenize(query, read=dialect)
    except sqlglot.errors.TokenError:
        return []  # the source will say what is wrong with it
    depth, found = 0, []
    for token in tokens:
        depth += (token.token_type == TokenType.L_PAREN) - (token.token_type == TokenType.R_PAREN)
        if not depth:
            found.append(token)
    return found
