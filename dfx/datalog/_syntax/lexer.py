"""Text to tokens."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from dfx._errors import InputError, Location
from dfx._files import Path, display_name, normalize_text, read_bytes
from dfx.datalog._syntax.tree import Cell, unsupported

FAULTS = frozenset({"place", "float", "unclosed", "stray"})
"""The kinds of token that are errors, unless an `#if` leaves them out."""

_TOKEN = re.compile(
    r"""(?P<punctuation>[(),])  # the commonest tokens come first
    |(?P<blank>\s+|//[^\n]*|/\*.*?\*/|\\\n|\#[ ]*(?:line[ ]+)?[0-9][^\n]*)
    |(?P<include>[.]include\s+"[^"\n]*"|\#[ \t]*include[ \t]*"[^"\n]*")
    |(?P<once>[.]once\b|\#[ \t]*pragma[ \t]+once\b)
    |(?P<hash>\#(?:"(?:\\[^\n]|[^"\\\n])*"|//[^\n]*|/\*.*?\*/|\\\n|[^\n])*+)
    |(?P<place>__(?:FILE|LINE|INCL)__)
    |(?P<directive>[.](?:decl|type|input|output|printsize|limitsize|functor|comp|init|override|pragma|plan|lattice
        |number_type|symbol_type)(?![\w?(]))
    |(?P<name>choice-domain|[A-Za-z_?][\w?]*)
    |(?P<address>[0-9]+(?:[.][0-9]+){3})
    |(?P<float>[0-9]+[.][0-9]+)
    |(?P<number>(?:0x[0-9a-fA-F]+|0b[01]+|[0-9]+)u?)
    |(?P<string>"(?:\\[^\n]|[^"\\\n])*")
    |(?P<unclosed>"|/\*)
    |(?P<mark>:-|<:|<=|>=|!=|==|&&|\|\||[-+*/%^{}\[\]:;.<>=!|$@])
    |(?P<stray>.)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_ESCAPES = dict(zip("\"'\\abfnrtv", "\"'\\\a\b\f\n\r\t\v", strict=True))
_QUOTING = {ord(character): f"\\{letter}" for letter, character in _ESCAPES.items() if letter != "'"}


class Token(NamedTuple):
    kind: str
    text: str
    at: Location


def read_text(path: Path) -> str:
    """The text of a file. Bytes that are not UTF-8 survive, to be written back as they came."""
    return normalize_text(read_bytes(path), display_name(path)).decode(errors="surrogateescape")


def scan(text: str, start: Location) -> Iterator[Token]:
    """The tokens of `text`, which begins at `start`. A line for the preprocessor is one token, of kind `hash`."""
    file, line, line_start = start.file, start.line, 1 - start.column
    make = tuple.__new__  # twice as fast as the constructors, and a file of facts has a million tokens
    for match in _TOKEN.finditer(text):
        kind, word = match.lastgroup, match[0]
        if kind != "blank":
            yield make(Token, (kind, word, make(Location, (file, line, match.start() - line_start + 1))))
        if "\n" in word:
            line += word.count("\n")
            line_start = match.start() + word.rindex("\n") + 1


def refusal(token: Token) -> InputError:
    """The error for a token of one of the FAULTS."""
    kind, word, at = token
    if kind == "place":
        return unsupported(f"C preprocessor features such as `{word}`", at)
    if kind == "float":
        return unsupported("floats", at)
    if kind == "unclosed":
        return InputError("this string is never closed" if word == '"' else "this comment is never closed", at)
    advice = '; symbols are written between plain double quotes, "like this"' * (word in "'\u2018\u201c")
    return InputError(f"unexpected character {word!r}{advice}", at)


def string_value(token: Token) -> str:
    def unescape(match: re.Match[str]) -> str:
        if match[1] not in _ESCAPES:
            raise InputError(f"unknown escape sequence {match[0]}; a backslash is written \\\\", token.at)
        return _ESCAPES[match[1]]

    return re.sub(r"\\(.)", unescape, token.text[1:-1]) if "\\" in token.text else token.text[1:-1]


def number_value(token: Token) -> int:
    if token.kind == "address":  # Soufflé reads an IPv4 address as its 32 bits
        parts = token.text.split(".")
        if any(len(part) > 3 or int(part) > 255 for part in parts):
            raise InputError(f"{token.text} is not an IPv4 address", token.at)
        return int.from_bytes(bytes(map(int, parts)), signed=True)
    if len(token.text) > 100:
        raise InputError("this number is too long", token.at)
    digits = token.text.removesuffix("u")
    return int(digits, 0 if digits[:2] in ("0x", "0b") else 10)


def spell(cell: Cell) -> str:
    """A cell as a rule would write it."""
    return f'"{cell.translate(_QUOTING)}"' if isinstance(cell, str) else str(cell)
