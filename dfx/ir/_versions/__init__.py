"""Reads what other versions of MLIR print, by editing the text into the syntax of the bindings' MLIR.

`repairs` decides from the parser's errors which edits a text needs, and the other modules make them.
"""
