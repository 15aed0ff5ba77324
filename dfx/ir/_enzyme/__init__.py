"""A shim for Enzyme's dialects, which the bindings lack.

`reading` edits their ops into generic form before MLIR parses a text, `writing` edits them back after MLIR prints it,
and `checks` stands in for their verifiers.
"""
