"""Load sources that cannot be counted beforehand: APIs, functions, and anything by account."""
