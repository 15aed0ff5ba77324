"""The built-in tables: one file for each dialect, which calls its table TABLE."""
