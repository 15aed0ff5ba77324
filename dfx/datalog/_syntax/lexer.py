"""Text to tokens. One set of tokens serves the preprocessor and the parser, so each keeps its line and column."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from dfx._errors import InputError, Location
from dfx._files import Path, display_name, normalize_text, read_bytes
from dfx.datalog._types import ESCAPES

DIRECTIVES = (
    *("decl", "type", "input", "output", "printsize", "limitsize", "functor", "lattice", "comp", "init", "override"),
    *("pragma", "plan", "number_type", "symbol_type"),
)
FAULTS = frozenset({"unclosed", "stray", "hash"})
"""The kinds of token that are errors if the preprocessor leaves them in."""

_TOKEN = re.compile(
    rf"""(?P<punctuation>[(),])  # the commonest tokens come first
    |(?P<space>\s+)
    |(?P<comment>//[^\n]*|/\*.*?\*/)
    |(?P<directive>[.](?:{"|".join(DIRECTIVES)})(?![\w?(]))
    |(?P<name>choice-domain|[A-Za-z_?][\w?]*)
    |(?P<address>[0-9]+(?:[.][0-9]+){{3}})
    |(?P<float>[0-9]+(?:[.][0-9]+(?:[eE][-+]?[0-9]+)?|[eE][-+]?[0-9]+))
    |(?P<number>(?:0x[0-9a-fA-F]+|0b[01]+|[0-9]+)u?)
    |(?P<string>"(?:\\[^\n]|[^"\\\n])*")
    |(?P<unclosed>"|/\*)
    |(?P<include>[.]include(?![\w?(]))
    |(?P<once>[.]once\b)
    |(?P<hash>\#\#?)
    |(?P<mark>:-|<:|<=|>=|!=|==|&&|\|\||->|[.]{{3}}|[-+*/%^{{}}\[\]:;.<>=!|$@&~])
    |(?P<stray>.)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)


class Token(NamedTuple):
    kind: str
    text: str
    at: Location
    spaced: bool = True
    """Whether white space comes before it."""


def read_text(path: Path) -> str:
    """The text of a file. Bytes that are not UTF-8 survive, to be written back as they came."""
    return normalize_text(read_bytes(path), display_name(path)).decode(errors="surrogateescape")


def scan(text: str, file: str) -> Iterator[Token]:
    """The tokens of `text`. A line for the preprocessor starts with a token of kind `hash`, and ends with a `newline`.

    As in C, a backslash at the end of a line joins it to the next before anything else is read.
    """
    starts = accumulate(len(line) + (-1 if line.endswith("\\") else 1) for line in text.split("\n")[:-1])
    line, line_start, next_start = 1, 0, next(starts, sys.maxsize)
    spaced, in_directive = True, False
    make = tuple.__new__  # twice as fast as the constructors, and a file of facts has a million tokens
    for match in _TOKEN.finditer(text.replace("\\\n", "")):
        kind, start = match.lastgroup, match.start()
        if kind == "space" or kind == "comment":
            if in_directive and kind == "space" and "\n" in match[0]:
                in_directive = False
                yield Token("newline", "", Location(file, line))
            spaced = True
            continue
        while start >= next_start:
            line, line_start, next_start = line + 1, next_start, next(starts, sys.maxsize)
        if kind == "hash":
            in_directive = True
        yield make(Token, (kind, match[0], make(Location, (file, line, start - line_start + 1)), spaced))
        spaced = False


def rescan(text: str, like: Token) -> list[Token]:
    """The tokens of text that the preprocessor has made, in the place of `like`."""
    tokens = (token for token in scan(text, "") if token.kind != "newline")
    return [
        token._replace(at=like.at, spaced=token.spaced if number else like.spaced)
        for number, token in enumerate(tokens)
    ]


def spelling(tokens: Iterable[Token]) -> str:
    return "".join(f" {token.text}" if token.spaced else token.text for token in tokens).lstrip(" ")


def refusal(token: Token) -> InputError:
    """The error for a token of one of the FAULTS."""
    if token.kind == "unclosed":
        return InputError(f"this {'comment' if token.text == '/*' else 'string'} is never closed", token.at)
    problem = f"unexpected character {token.text[0]!r}"
    if token.text in "'\u2018\u201c":
        problem += '; symbols are written between plain double quotes, "like this"'
    return InputError(problem, token.at)


def string_value(token: Token) -> str:
    def unescape(match: re.Match[str]) -> str:
        if match[1] not in ESCAPES:
            raise InputError(f"unknown escape sequence {match[0]}; a backslash is written \\\\", token.at)
        return ESCAPES[match[1]]

    return re.sub(r"\\(.)", unescape, token.text[1:-1]) if "\\" in token.text else token.text[1:-1]


def number_value(token: Token) -> int | float:
    if token.kind == "address":  # Soufflé reads an IPv4 address as its 32 bits
        parts = token.text.split(".")
        if any(len(part) > 3 or int(part) > 255 for part in parts):
            raise InputError(f"{token.text} is not an IPv4 address", token.at)
        return int.from_bytes(bytes(map(int, parts)), signed=True)
    if token.kind == "float":
        return float(token.text)
    if len(token.text) > 400:
        raise InputError("this number is too long", token.at)
    digits = token.text.removesuffix("u")
    return int(digits, 0 if digits[:2] in ("0x", "0b") else 10)
