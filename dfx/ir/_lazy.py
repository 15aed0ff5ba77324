"""Attributes that are computed on first use, and that threads can share."""

from __future__ import annotations

from typing import TYPE_CHECKING

__all__ = ["lazy"]

if TYPE_CHECKING:
    from functools import cached_property as lazy
else:

    class lazy:
        """Like `functools.cached_property`, but with no lock, and all threads get the value that was stored first.

        Python 3.11's has one lock for all instances, which a forked child may inherit held. Later ones let a second
        thread replace a value that the first is already using.
        """

        def __init__(self, compute):
            self._compute, self._name, self.__doc__ = compute, compute.__name__, compute.__doc__

        def __get__(self, instance, owner=None):
            return self if instance is None else instance.__dict__.setdefault(self._name, self._compute(instance))
