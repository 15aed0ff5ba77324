"""The rewrites that a `dfx opt` command line asks for, in iree-opt's spellings and ours."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from dfx._errors import suggest

if TYPE_CHECKING:
    from dfx._rewrite import Rewrite
    from dfx.cli._registry import Registry

ALIASES = {"iree-stream-refine-usage": "refine-usage"}
_TRUTH = {"": True, "true": True, "1": True, "false": False, "0": False}


class Pass(NamedTuple):
    rewrite: Rewrite
    options: dict[str, Any]


def parse_pass(name: str, text: str, registry: Registry) -> Pass:
    """`text` is options such as `a b=1` or `a,b=1`. They are the rewrite's keyword arguments. Raises ValueError."""
    name, names = ALIASES.get(name, name), registry.rewrite_names()
    if name not in names:
        raise ValueError(f"there is no rewrite {name}{suggest(name, names) or '; there are ' + ', '.join(names)}")
    rewrite = registry.rewrite(name)
    defaults = {key.replace("_", "-"): default for key, default in (rewrite.plan.__kwdefaults__ or {}).items()}
    options = {}
    for option in re.findall(r"[^\s,]+", text):
        key, _, value = option.partition("=")
        if key not in defaults:
            raise ValueError(f"{name} has no option {key}; it has {', '.join(defaults) or 'none'}")
        options[key.replace("-", "_")] = _convert(key, value, defaults[key])
    return Pass(rewrite, options)


def _convert(key: str, value: str, default: object) -> object:
    if isinstance(default, bool):
        if value not in _TRUTH:
            raise ValueError(f"{key} is true or false, not {value!r}")
        return _TRUTH[value]
    if isinstance(default, int):
        if not (value.isascii() and value.isdigit()):
            raise ValueError(f"{key} takes a whole number, not {value!r}")
        return int(value)
    return float(value) if isinstance(default, float) else value


def parse_pipeline(text: str, registry: Registry) -> Iterator[Pass]:
    """`builtin.module(a, b{option=1})`. Rewrites see the whole module, so nested anchors only group."""
    if not re.fullmatch(r"(?s)\s*(builtin\.module|any)\s*\(.*\)\s*", text):
        raise ValueError("a pass pipeline has the form builtin.module(NAME, NAME{OPTION=VALUE})")
    depth = 0
    for match in re.finditer(r"([\w.-]+)\s*(?:(\()|\{([^{}]*)\})?|(\))|([^\s,])", text):
        name, opens, options, closes, stray = match.groups()
        depth += bool(opens) - bool(closes)
        if stray or depth < 0:
            raise ValueError(f"unexpected {match[0]!r} at column {match.start() + 1} of the pass pipeline")
        if name and not opens:
            yield parse_pass(name, options or "", registry)
    if depth:
        raise ValueError("the pass pipeline lacks a ')'")
