"""Rows to and from files, in Soufflé's formats."""
