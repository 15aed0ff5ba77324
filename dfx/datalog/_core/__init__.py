"""The native core, in C, and Python's handles on it. It knows words, tables and plans, and nothing of rules or types.

`core.h` is the map of the C files.
"""
