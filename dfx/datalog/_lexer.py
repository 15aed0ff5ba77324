"""Text to tokens, following includes."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from dfx._errors import InputError, Location
from dfx._files import Path, display_name, normalize_text, read_bytes
from dfx.datalog._syntax import Cell, unsupported

MAX_INCLUDE_DEPTH = 50

_TOKEN = re.compile(
    r"""(?P<blank>\s+|//[^\n]*|/\*.*?\*/|\\\n|\#[ ]*(?:line[ ]+)?[0-9][^\n]*)
    |(?P<include>[.]include\s+"[^"\n]*"|\#[ \t]*include[ \t]*"[^"\n]*")
    |(?P<once>[.]once\b|\#[ \t]*pragma[ \t]+once\b)
    |(?P<preprocessor>\#[ \t]*\w*|__(?:FILE|LINE|INCL)__)
    |(?P<directive>[.](?:decl|type|input|output|printsize|limitsize|functor|comp|init|override|pragma|plan|lattice
        |number_type|symbol_type)(?![\w?(]))
    |(?P<name>choice-domain|[A-Za-z_?][\w?]*)
    |(?P<address>[0-9]+(?:[.][0-9]+){3})
    |(?P<float>[0-9]+[.][0-9]+)
    |(?P<number>(?:0x[0-9a-fA-F]+|0b[01]+|[0-9]+)u?)
    |(?P<string>"(?:\\[^\n]|[^"\\\n])*")
    |(?P<unclosed>"|/\*)
    |(?P<mark>:-|<:|<=|>=|!=|[-+*/%^(){}\[\],:;.<>=!|$@])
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


def tokenize(text: str, file: str) -> list[Token]:
    """The tokens of `text` and of what it includes, then one of kind `end`."""
    tokens: list[Token] = []
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    _scan(text, file, tokens, set(), 0)
    after = tokens[-1].at._replace(column=tokens[-1].at.column + len(tokens[-1].text)) if tokens else Location(file)
    return [*tokens, Token("end", "", after)]


def _scan(text: str, file: str, tokens: list[Token], read_once: set[str], depth: int) -> None:
    line, line_start = 1, 0
    for match in _TOKEN.finditer(text):
        kind, word = str(match.lastgroup), match.group()
        if kind != "blank":
            at = Location(file, line, match.start() - line_start + 1)
            if kind == "include":
                path = os.path.join(os.path.dirname(file), word.split('"')[1])
                if depth == MAX_INCLUDE_DEPTH:
                    raise InputError(f"includes nest more than {depth} deep; does a file lack `.once`?", at)
                if not os.path.isfile(path):
                    raise InputError(f"cannot find the included file {path}", at)
                _scan(read_text(path), path, tokens, read_once, depth + 1)
            elif kind == "once":
                if os.path.realpath(file) in read_once:
                    return
                read_once.add(os.path.realpath(file))
            elif kind in ("preprocessor", "float", "unclosed", "stray"):
                raise _refusal(kind, word, at)
            else:
                tokens.append(Token(kind, word, at))
        if "\n" in word:
            line += word.count("\n")
            line_start = match.start() + word.rindex("\n") + 1


def _refusal(kind: str, word: str, at: Location) -> InputError:
    if kind == "preprocessor":
        advice = "comments start with //, and `cpp -P` expands macros"
        return unsupported(f"C preprocessor features such as `{word}`", at, advice)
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
