"""Memoizing a question for as long as the facts that answer it hold."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TypeVar, TypeVarTuple

from dfx import Facts

T = TypeVar("T")
Keys = TypeVarTuple("Keys")


def per_facts(function: Callable[[Facts, *Keys], T]) -> Callable[[Facts, *Keys], T]:
    """Compute `function(facts, *keys)` once for each `facts` and `keys`."""

    def answers(facts: Facts) -> dict[tuple[*Keys], T]:
        return {}

    @wraps(function)
    def cached(facts: Facts, *keys: *Keys) -> T:
        known = facts.shared(answers)
        if keys not in known:
            known[keys] = function(facts, *keys)
        return known[keys]

    return cached
