"""A checked program to rows and proofs: semi-naive evaluation, by joins that are compiled to Python."""
