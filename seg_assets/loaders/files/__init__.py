"""The loader for files, which infers the types of their columns as it reads them."""
