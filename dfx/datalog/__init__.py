"""A Datalog engine for the core of Soufflé's language. It knows nothing of MLIR.

    from dfx import datalog

    rules = datalog.parse('''
        .decl edge, path(from: number, to: number)
        path(x, y) :- edge(x, y).
        path(x, z) :- path(x, y), edge(y, z).
    ''')
    results = rules.run({"edge": [(1, 2), (2, 3)]})
    print(results["path"])
    print(results.explain("path(1, 3)"))

Text is parsed to rules, flattened to clauses and checked. Each stratum is then evaluated semi-naively, by joins that
are planned from the sizes of the tables and compiled to Python.
"""

from dfx.datalog._evaluation.database import MAX_TUPLES, LimitError
from dfx.datalog._evaluation.proofs import Proof
from dfx.datalog._relations import Column, HostRelation
from dfx.datalog._results import Results
from dfx.datalog._rules import Rules, load, parse

__all__ = ["MAX_TUPLES", "Column", "HostRelation", "LimitError", "Proof", "Results", "Rules", "load", "parse"]
