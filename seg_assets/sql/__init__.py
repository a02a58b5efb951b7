"""SQL text: literals, keys, predicates and type names. Opens no connection."""
