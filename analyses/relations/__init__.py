"""Datalog over a program and all the built-in analyses. An analysis is imported and run only if a rule needs it.

    for value, size in query(program, 'big(v, n) :- lifetime(v, "external"), static_size(v, n), n > 1000000.'):
        print(value.name, value.location, size)

    leaks = query(facts, "leaked-allocations")  # one of the RULE_FILES

Each module offers one analysis's answers as relations, and `rules` holds the rule files.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from analyses.relations import _devices, _liveness, _memory, _numbers, _ownership, _storage, _usage
from analyses.relations._phase import check_preconditions
from dfx import Facts, InputError, ProgramElement
from dfx.ir import Program
from dfx.query import PROGRAM_RELATIONS, Answers, Query, Relation

__all__ = ["RELATIONS", "RULE_FILES", "query"]

RELATIONS: tuple[Relation, ...] = tuple(
    each
    for module in (_usage, _storage, _devices, _numbers, _memory, _liveness, _ownership)
    for each in vars(module).values()
    if isinstance(each, Relation)
)
"""The relations of the built-in analyses."""

_RULES = os.path.join(os.path.dirname(__file__), "rules")
RULE_FILES: Mapping[str, str] = {
    name.removesuffix(".dl"): os.path.join(_RULES, name) for name in sorted(os.listdir(_RULES)) if name.endswith(".dl")
}
"""The path of each rule file that comes with dfx, by its short name."""


def query(facts: Facts | Program, rules: str, *relations: Relation | type[ProgramElement[Any]]) -> Answers:
    """Run `rules`, which are Datalog or the name of a rule file. `relations` adds one's own, and one's elements."""
    if rules in RULE_FILES:
        with open(RULE_FILES[rules], encoding="utf-8") as file:
            # Ours come last, so that none of the caller's can hide one that the file relies on.
            checked = Query(file.read(), (*relations, *PROGRAM_RELATIONS, *RELATIONS), file.name)
    elif re.fullmatch(r"[\w./-]+", rules):
        raise InputError(f"{rules} is neither rules nor one of the rule files: {', '.join(RULE_FILES)}")
    else:
        checked = Query(rules, (*RELATIONS, *relations))
    check_preconditions(
        facts.program if isinstance(facts, Facts) else facts, checked.mentioned, is_gate=rules in RULE_FILES
    )
    return checked.run(facts)
