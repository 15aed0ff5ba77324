"""The packages `analyses` and `rewrites` are installed beside `dfx`, under names that a user's file may have too."""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

from dfx._errors import InputError, Location

_NAMES = ("analyses", "rewrites")
_HOME = os.path.dirname(os.path.dirname(__file__))


class _OursFirst:
    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [_HOME]) if name in _NAMES else None


def prefer_ours() -> None:
    """Make these names import our packages. Only the command line may do this, as it hides a user's modules."""
    sys.meta_path.insert(0, _OursFirst)


def refuse_a_clash() -> None:
    """Raise InputError if a user's module would be imported in place of one of our packages."""
    if _OursFirst in sys.meta_path:
        return
    from importlib.util import find_spec

    for name in _NAMES:
        found = find_spec(name)
        if found and found.origin and not os.path.samefile(found.origin, os.path.join(_HOME, name, "__init__.py")):
            raise InputError(f"this module hides dfx's package `{name}`; give it another name", Location(found.origin))
