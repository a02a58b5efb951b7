"""The product's promises, each written once and run over every kind of table."""
