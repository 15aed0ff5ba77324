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
evaluated semi-naively: Python plans the joins from samples of the relations (`_evaluation`), and a core in C stores the
rows and runs the plans (`_core`). A rule that asks about few values gets only their rows, by magic sets. A column may
be a lattice, whose values are joined and widened. Every relation is held in memory.
"""

from dfx.datalog._evaluation.limits import MAX_WORK, LimitError
from dfx.datalog._evaluation.profile import RuleProfile
from dfx.datalog._proof import Proof
from dfx.datalog._relations import Branch, Column, HostRelation
from dfx.datalog._results import Results
from dfx.datalog._rules import Environment, Rules, load, parse

__all__ = [
    "MAX_WORK",
    "Branch",
    "Column",
    "Environment",
    "HostRelation",
    "LimitError",
    "Proof",
    "Results",
    "RuleProfile",
    "Rules",
    "load",
    "parse",
]
