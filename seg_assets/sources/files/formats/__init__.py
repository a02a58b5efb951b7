"""The readers of file formats, which give chunks of text columns, or typed ones for Parquet."""
