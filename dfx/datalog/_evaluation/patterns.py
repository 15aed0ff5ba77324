"""Translates the patterns of `match`, which are ECMAScript's as C++ reads them, to Python's. Both match bytes."""

from __future__ import annotations

import re
import warnings
from functools import lru_cache

_ESCAPE = r"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|c[a-zA-Z]|[1-9][0-9]*|[^xuc])"
_NAMED_CLASS = r"\[:[a-z]+:\]"
_PART = rf"""(?sx)(?P<escape>{_ESCAPE})
    |\[(?P<negated>\^?)(?P<members>(?:{_NAMED_CLASS}|{_ESCAPE}|[^]\\])*+)\]
    |(?P<repeat>(?:[*+?]|\{{[0-9]+(?:,[0-9]*)?\}})\??)(?P<again>[*+?{{])?
    |(?P<invalid>[\[{{\\]|\(\?(?![:=!]))
    |\(\?.|."""
_OTHERWISE = {".": r"[^\n\r]", "$": r"\Z"}
_NAMED_CLASSES = {
    "alpha": "a-zA-Z",
    "digit": "0-9",
    "alnum": "a-zA-Z0-9",
    "upper": "A-Z",
    "lower": "a-z",
    "xdigit": "0-9a-fA-F",
    "space": r"\s",
    "blank": r" \t",
    "punct": r"!-/:-@\[-`{-~",
    "print": " -~",
    "graph": "!-~",
    "cntrl": r"\x00-\x1f\x7f",
    "d": r"\d",
    "s": r"\s",
    "w": r"\w",
}


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> re.Pattern[bytes] | str:
    """Python's pattern, or else what is wrong with it."""
    try:
        translated = re.sub(_PART, _part, pattern.encode(errors="surrogateescape").decode("latin-1"))
        with warnings.catch_warnings(action="ignore"):  # of syntax that a later Python may give a meaning
            return re.compile(translated.encode("latin-1"))
    except (re.error, OverflowError, RecursionError) as error:
        return error.msg if isinstance(error, re.error) else str(error)


def _part(part: re.Match[str]) -> str:
    if part["invalid"] or part["again"]:
        raise re.error(f"`{part[0]}` is unclosed, or not valid here in ECMAScript")
    if part["escape"]:
        return r"(?!\b)" if part[0] == r"\B" else _escape(part[0])  # Python's `\B` never matches an empty symbol
    if part["members"] == "":
        return r"[\s\S]" if part["negated"] else r"[^\s\S]"
    if part["members"]:
        return f"[{part['negated']}{re.sub(f'(?s){_NAMED_CLASS}|{_ESCAPE}', _member, part['members'])}]"
    return _OTHERWISE.get(part[0], part[0])


def _member(member: re.Match[str]) -> str:
    if member[0].startswith("\\"):
        return _escape(member[0])
    if (name := member[0][2:-2]) not in _NAMED_CLASSES:
        raise re.error(f"there is no class `{member[0]}`")
    return _NAMED_CLASSES[name]


def _escape(escape: str) -> str:
    letter = escape[1]
    if letter in "uc0":
        code = int(escape[2:], 16) if letter == "u" else ord(escape[2]) % 32 if letter == "c" else 0
        return rf"\x{code % 256:02x}"
    return escape if letter in "xbdDsSwWfnrtv123456789" else re.escape(letter)
