"""Statements to a checked program: flat clauses with types, in which every variable is grounded, in strata."""
