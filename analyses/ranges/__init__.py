"""The values that each integer can take, with wrap-around at its width.

    facts[IntegerRange, value].signed  # (0, 9)
    if runs_at_least_once(facts, loop) or is_not_negative(facts, size):
        ...

This is sparse interval analysis with widening and narrowing. It finds which code can run along with the ranges, as
conditional constant propagation does, and a comparison refines its operands in the code that it dominates. It relates
no two values, and what is loaded from memory may be anything. A small callee is solved for each call, to give that
call's results; its own values have one answer for all calls.

`IntegerRange` says what holds where the code stands. `is_not_negative`, `division_cannot_trap` and
`runs_at_least_once` do not rely on the branches and assertions around the code, so they still hold after it has moved.
"""

from analyses.ranges._element import IntegerRange, division_cannot_trap, is_not_negative, range_of
from analyses.ranges._range import Range, width_of
from analyses.ranges._rules import RangeRule
from analyses.ranges._trips import Trips, runs_at_least_once, trips_of

__all__ = [
    "IntegerRange",
    "Range",
    "RangeRule",
    "Trips",
    "division_cannot_trap",
    "is_not_negative",
    "range_of",
    "runs_at_least_once",
    "trips_of",
    "width_of",
]
