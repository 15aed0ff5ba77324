"""A Datalog engine for Soufflé's language, with lattices. It knows nothing of MLIR.

    from dfx import datalog

    rules = datalog.parse('''
        .decl edge, path(from: number, to: number)
        path(x, y) :- edge(x, y).
        path(x, z) :- path(x, y), edge(y, z).
    ''')
    results = rules.run({"edge": [(1, 2), (2, 3)]})
    print(results["path"])
    print(results.explain("path(1, 3)"))

Text is parsed to rules (`_syntax`), which are flattened to clauses and checked (`_checking`). Each stratum is then
evaluated semi-naively, by joins that are planned from the sizes of the relations and compiled to Python
(`_evaluation`). A rule that asks about few values gets only their rows, by magic sets. A column may be a lattice, whose
values are joined and widened. It runs on one thread and in memory, and does not read or write SQLite.
"""

from dfx.datalog._evaluation.runtime import MAX_TUPLES, LimitError
from dfx.datalog._proof import Proof
from dfx.datalog._relations import Branch, Column, HostRelation
from dfx.datalog._results import Results
from dfx.datalog._rules import Environment, Rules, load, parse

__all__ = [
    "MAX_TUPLES",
    "Branch",
    "Column",
    "Environment",
    "HostRelation",
    "LimitError",
    "Proof",
    "Results",
    "Rules",
    "load",
    "parse",
]
