"""The sources that tables are read from: their settings, and the code that reads them."""
