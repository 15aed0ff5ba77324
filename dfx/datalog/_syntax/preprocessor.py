"""What Soufflé leaves to the C preprocessor: includes, macros and conditional text.

It works on the lexer's tokens. pcpp would triple the time to read a program, put what a macro expands to at the
macro's definition instead of its use, and expand without limit.
"""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

from dfx._errors import InputError, Location
from dfx.datalog._syntax.lexer import FAULTS, Token, read_text, refusal, rescan, scan, spelling, string_value
from dfx.datalog._syntax.macros import Macros
from dfx.datalog._syntax.tree import unsupported

MAX_INCLUDE_DEPTH = 50

_OPENERS = ("if", "ifdef", "ifndef")
_FOLLOWERS = ("elif", "elifdef", "elifndef", "else", "endif")
_COMMANDS = ("hash", "include", "once")


def tokenize(text: str, file: str, macros: Mapping[str, object], include_directories: Sequence[str]) -> list[Token]:
    """The tokens of `text` and of what it includes, with macros expanded, then one of kind `end`."""
    preprocessor = _Preprocessor(macros, include_directories)
    _File(preprocessor, file).read(text.removeprefix("\ufeff").replace("\r\n", "\n"))
    tokens = preprocessor.tokens
    for token in tokens:
        if token.kind in FAULTS:
            raise refusal(token)
    after = tokens[-1].at._replace(column=tokens[-1].at.column + len(tokens[-1].text)) if tokens else Location(file)
    return [*tokens, Token("end", "", after)]


class _Preprocessor:
    """What the files of one program share."""

    def __init__(self, macros: Mapping[str, object], include_directories: Sequence[str]) -> None:
        self.tokens: list[Token] = []
        self.includes: list[Location] = []  # of the files being read, outermost first
        self.include_directories = include_directories
        self.read_once: set[str] = set()
        self.macros = Macros(lambda: ";".join(map(str, self.includes)))
        for name, value in macros.items():
            place = Token("name", name, Location(f"<macro {name}>"))
            words = rescan(f"{name} {value}", place)
            self.macros.define(_macro_name(words, place), words[1:])


class _File:
    def __init__(self, shared: _Preprocessor, path: str) -> None:
        self._shared, self._path, self._macros = shared, path, shared.macros
        self._renumbered: tuple[str, int] | None = None  # after `#line`: the file to cite, and what to add to a line
        # For each open `#if`: its line, whether the text around it is read, and whether no later branch can be.
        self._opened: list[tuple[Token, bool, bool]] = []
        self._reading = True

    def read(self, text: str) -> None:
        plain: list[Token] = []
        tokens = self._located(scan(text, self._path))
        for token in tokens:
            if token.kind not in _COMMANDS:
                if self._reading:
                    plain.append(token)
                continue
            words = list(takewhile(lambda word: word.kind != "newline", tokens)) if token.kind == "hash" else []
            if words and words[0].text in (*_OPENERS, *_FOLLOWERS):
                self._branch(token, words[0].text, words[1:])
            elif self._reading:
                self._shared.tokens += self._macros.expand(plain)
                plain = []
                if token.kind == "include":
                    self._include(self._macros.expand([next(tokens, token)]), token)
                elif token.kind == "once" or [word.text for word in words] == ["pragma", "once"]:
                    if os.path.realpath(self._path) in self._shared.read_once:
                        return
                    self._shared.read_once.add(os.path.realpath(self._path))
                elif words:
                    self._obey(token, words[0].text, words[1:])
                    if words[0].text == "include" and words[1].kind == "string":
                        plain = words[2:]
        if self._opened:
            raise InputError("this `#if` has no `#endif`", self._opened[-1][0].at)
        self._shared.tokens += self._macros.expand(plain)

    def _located(self, tokens: Iterator[Token]) -> Iterator[Token]:
        for token in tokens:
            if self._renumbered:
                file, shift = self._renumbered
                yield token._replace(at=Location(file, token.at.line + shift, token.at.column))
            else:
                yield token

    def _obey(self, line: Token, command: str, words: list[Token]) -> None:
        if command == "define":
            self._macros.define(_macro_name(words, line), words[1:])
        elif command == "undef":
            self._macros.forget(_macro_name(words, line).text)
        elif command == "include":
            self._include(words if words and words[0].text == "<" else self._macros.expand(words), line)
        elif command == "error":
            raise InputError(f"#error {spelling(words)}".strip(), line.at)
        elif command == "warning":
            warnings.warn(f"{line.at}: {spelling(words)}", stacklevel=1)
        elif command == "line":
            self._renumber(line, spelling(self._macros.expand(words)))
        elif command[0].isdigit():  # as `cpp` writes it
            self._renumber(line, f"{command} {spelling(words)}")
        elif command not in ("pragma", "ident"):
            raise unsupported(f"C preprocessor lines such as `#{command}`", line.at, "comments start with //")

    def _renumber(self, line: Token, text: str) -> None:
        if match := re.fullmatch(r'([0-9]{1,9})(?: ?"(.*)"[ 0-9]*)? ?', text):
            shift = self._renumbered[1] if self._renumbered else 0
            self._renumbered = match[2] or line.at.file, shift + int(match[1]) - line.at.line - 1

    def _include(self, words: list[Token], line: Token) -> None:
        name, path = self._find(words, line)
        includes = self._shared.includes
        if path is None:
            raise InputError(f"cannot find the included file {name}; -I names a folder to look in", line.at)
        if len(includes) == MAX_INCLUDE_DEPTH:
            raise InputError(f"includes nest more than {len(includes)} deep; does a file lack `.once`?", line.at)
        includes.append(line.at)
        _File(self._shared, path).read(read_text(path))
        includes.pop()

    def _find(self, words: list[Token], line: Token) -> tuple[str, str | None]:
        """The file that `"name"` or `<name>` names, and its path if it exists."""
        if not (match := re.match('"([^"]+)"|<([^>]+)>', spelling(words))):
            raise InputError("expected the name of a file, in double quotes", line.at)
        name = string_value(words[0]) if line.kind == "include" and match[1] else match[1] or match[2]
        folders = [*self._shared.include_directories, ""]
        if match[1]:
            folders.insert(0, os.path.dirname(self._path))
        return name, next(filter(os.path.isfile, (os.path.join(folder, name) for folder in folders)), None)

    def _branch(self, line: Token, command: str, words: list[Token]) -> None:
        if command in _OPENERS:
            self._opened.append((line, self._reading, not self._reading))
        if not self._opened:
            raise InputError(f"`#{command}` has no `#if` before it", line.at)
        opener, around, settled = self._opened.pop()
        if command == "endif":
            self._reading = around
        else:
            self._reading = not settled and self._holds(line, command, words)
            self._opened.append((opener, around, settled or self._reading))

    def _holds(self, line: Token, command: str, words: list[Token]) -> bool:
        from dfx.datalog._syntax.conditions import holds

        if command.endswith("def"):
            return (_macro_name(words, line).text in self._macros) != command.endswith("ndef")
        if command == "else":
            return True

        def decide(match: re.Match[str]) -> str:
            name, file = match[1] or match[2], match[3]
            found = name in self._macros if name else self._find(self._macros.expand(rescan(file, line)), line)[1]
            return " 1 " if found else " 0 "

        text = re.sub(r"\bdefined(?: (\w+)| ?\( ?(\w+) ?\))|\b__has_include ?\((.*?)\)", decide, spelling(words))
        # Outside a character constant, `?` is an operator here, and no part of a name.
        text = re.sub(r"('(?:\\.|[^'])+')|\?", r" \g<0> ", text)
        return holds(spelling(self._macros.expand(rescan(text, line))), line.at)


def _macro_name(words: list[Token], line: Token) -> Token:
    if not words or words[0].kind != "name":
        raise InputError("expected the name of a macro", words[0].at if words else line.at)
    return words[0]
