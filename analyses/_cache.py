"""Memoizing a question for as long as the facts that answer it hold."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, TypeVarTuple

from dfx import Facts

T = TypeVar("T")
Keys = TypeVarTuple("Keys")
_MISSING: Any = object()


def per_facts(function: Callable[[Facts, *Keys], T]) -> Callable[[Facts, *Keys], T]:
    """Compute `function(facts, *keys)` once for each `facts` and `keys`."""

    def answers(facts: Facts) -> dict[tuple[*Keys], T]:
        return {}

    @wraps(function)
    def cached(facts: Facts, *keys: *Keys) -> T:
        known = facts.shared(answers)
        answer: T = known.get(keys, _MISSING)
        if answer is _MISSING:
            answer = known[keys] = function(facts, *keys)
        return answer

    return cached
