"""The lake: Parquet files, the Delta log, and our own record of the segments."""
