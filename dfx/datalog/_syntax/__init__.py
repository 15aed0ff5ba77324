"""Text to statements: the C preprocessor, a recursive-descent parser, and the expansion of components."""
