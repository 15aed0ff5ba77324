"""The values that each integer can take, with wrap-around at its width. An `index` has 64 bits.

    facts[IntegerRange, value].signed  # (0, 9)
    if runs_at_least_once(facts, loop) or is_not_negative(facts, size):
        ...

`IntegerRange` says what holds where the code stands. The three questions are for rewrites: they do not rely on the
branches and assertions around the code, so their answers still hold after it has moved.
"""

from analyses.ranges._element import IntegerRange
from analyses.ranges._questions import division_cannot_trap, is_not_negative, runs_at_least_once
from analyses.ranges._range import Range

__all__ = ["IntegerRange", "Range", "division_cannot_trap", "is_not_negative", "runs_at_least_once"]
