"""The built-in compiled tables, and the code that rebuilds them from their sources."""
