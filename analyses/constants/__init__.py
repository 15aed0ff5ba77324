"""Which values are constants, and which code can run. Each answer sharpens the other.

    facts[Constant, value]   # a Python value; ANYTHING if it varies, NOTHING if no run computes it
    facts[Reachable, block]  # False if no run gets there

This is sparse conditional constant propagation (Wegman and Zadeck, 1991), across calls. All calls of a function share
one answer, and what is loaded from memory or from a global is no constant.
"""

from analyses.constants._elements import Constant, Reachable

__all__ = ["Constant", "Reachable"]
