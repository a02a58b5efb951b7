"""MySQL and MariaDB, read as CSV lines that the server builds."""
