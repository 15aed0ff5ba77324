"""Rewrites of arithmetic, for IR of any dialect."""
