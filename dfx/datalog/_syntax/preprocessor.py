"""What Soufflé leaves to the C preprocessor: includes, macros and conditional text."""

from __future__ import annotations

import os
from collections.abc import Iterator

from dfx._errors import InputError, Location
from dfx.datalog._syntax.lexer import FAULTS, Token, read_text, refusal, scan
from dfx.datalog._syntax.macros import Macros
from dfx.datalog._syntax.tree import unsupported

MAX_INCLUDE_DEPTH = 50

_OPENERS = ("if", "ifdef", "ifndef")
_COMMANDS = ("hash", "include", "once")


def tokenize(text: str, file: str, word_size: int = 32) -> list[Token]:
    """The tokens of `text` and of what it includes, with macros expanded, then one of kind `end`."""
    reader = _Reader(word_size)
    reader.read(text.removeprefix("\ufeff").replace("\r\n", "\n"), file, 0)
    tokens = reader.tokens
    for token in tokens:
        if token.kind in FAULTS:
            raise refusal(token)
    after = tokens[-1].at._replace(column=tokens[-1].at.column + len(tokens[-1].text)) if tokens else Location(file)
    return [*tokens, Token("end", "", after)]


class _Reader:
    def __init__(self, word_size: int) -> None:
        self.tokens: list[Token] = []
        self._macros = Macros({"RAM_DOMAIN_SIZE": word_size})
        self._read_once: set[str] = set()

    def read(self, text: str, file: str, depth: int) -> None:
        plain: list[Token] = []
        for token in self._chosen(scan(text, Location(file, 1, 1))):
            if token.kind not in _COMMANDS:
                plain.append(token)
                continue
            self.tokens += self._macros.expand(plain)
            plain = []
            if token.kind == "include":
                self._include(os.path.join(os.path.dirname(file), token.text.split('"')[1]), token.at, depth)
            elif token.kind == "hash":
                self._obey(token)
            elif os.path.realpath(file) in self._read_once:
                return
            else:
                self._read_once.add(os.path.realpath(file))
        self.tokens += self._macros.expand(plain)

    def _include(self, path: str, at: Location, depth: int) -> None:
        if depth == MAX_INCLUDE_DEPTH:
            raise InputError(f"includes nest more than {depth} deep; does a file lack `.once`?", at)
        if not os.path.isfile(path):
            raise InputError(f"cannot find the included file {path}", at)
        self.read(read_text(path), path, depth + 1)

    def _obey(self, line: Token) -> None:
        command, words = _split(line)
        if command == "define":
            self._macros.define(_macro_name(words, line), words[1:])
        elif command == "undef":
            self._macros.forget(_macro_name(words, line).text)
        elif command == "error":
            raise InputError(line.text.strip(), line.at)
        else:
            advice = "the name of a file goes in double quotes" if command == "include" else "comments start with //"
            raise unsupported(f"C preprocessor lines such as `#{command}`", line.at, advice)

    def _chosen(self, tokens: Iterator[Token]) -> Iterator[Token]:
        """The tokens that `#if` and its kin leave in."""
        # For each open `#if`: its line, whether the text around it is read, and whether no later branch can be.
        opened: list[tuple[Token, bool, bool]] = []
        reading = True
        for token in tokens:
            command, words = _split(token) if token.kind == "hash" else ("", ())
            if command in _OPENERS:
                opened.append((token, reading, not reading))
            elif command not in ("elif", "else", "endif"):
                if reading:
                    yield token
                continue
            if not opened:
                raise InputError(f"`#{command}` has no `#if` before it", token.at)
            opener, around, settled = opened.pop()
            if command == "endif":
                reading = around
            else:
                reading = not settled and self._holds(command, list(words), token)
                opened.append((opener, around, settled or reading))
        if opened:
            raise InputError("this `#if` has no `#endif`", opened[-1][0].at)

    def _holds(self, command: str, words: list[Token], line: Token) -> bool:
        if command in ("ifdef", "ifndef"):
            return (_macro_name(words, line).text in self._macros) == (command == "ifdef")
        return command == "else" or self._macros.holds(words, line.at)


def _split(line: Token) -> tuple[str, list[Token]]:
    """The word after the `#`, and the tokens after that."""
    words = list(scan(line.text[1:], line.at._replace(column=line.at.column + 1)))
    return words[0].text if words else "", words[1:]


def _macro_name(words: list[Token], line: Token) -> Token:
    if not words or words[0].kind != "name":
        raise InputError("expected the name of a macro", words[0].at if words else line.at)
    return words[0]
