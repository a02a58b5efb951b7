"""SQL that sources and destinations share: URLs, literals, predicates, types and errors."""
