"""C's macros, with or without parameters, and the conditions of `#if`."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from dfx._errors import InputError, Location
from dfx.datalog._syntax.lexer import Token, number_value
from dfx.datalog._syntax.tree import unsupported

MAX_DEPTH = 100
MAX_EXPANDED_TOKENS = 2_000_000

_LEVELS: list[dict[str, Callable[[int, int], int]]] = [  # the operators of `#if`, loosest first
    {"||": lambda left, right: bool(left or right)},
    {"&&": lambda left, right: bool(left and right)},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul},
]
_BINARY = {mark: (level, function) for level, marks in enumerate(_LEVELS) for mark, function in marks.items()}

_Marked = tuple[Token, frozenset[str]]  # a token, and the macros that it came out of, which it cannot call again


class _Macro(NamedTuple):
    parameters: list[str] | None
    body: list[Token]


class Macros:
    """The macros defined so far. What one expands to is located where it was used."""

    def __init__(self, predefined: Mapping[str, int]) -> None:
        self._macros = {
            name: _Macro(None, [Token("number", str(number), Location(name))]) for name, number in predefined.items()
        }
        self._room = MAX_EXPANDED_TOKENS

    def __contains__(self, name: str) -> bool:
        return name in self._macros

    def define(self, name: Token, body: list[Token]) -> None:
        parameters = None
        if body and body[0].text == "(" and body[0].at[1:] == (name.at.line, name.at.column + len(name.text)):
            end = next((number for number, token in enumerate(body) if token.text == ")"), 0)
            listed, body = body[1:end], body[end + 1 :]
            if any(token.text == "." for token in listed):
                raise unsupported("macros with any number of arguments", name.at)
            if not end or not re.fullmatch(r"(\w+( , \w+)*)?", " ".join(token.text for token in listed)):
                raise InputError("expected the macro's parameters, with commas between them, then `)`", name.at)
            parameters = [token.text for token in listed[::2]]
        for token in body:
            if token.kind == "hash":
                raise unsupported("the C preprocessor's `#` and `##` operators", token.at, "run `cpp -P` first")
        self._macros[name.text] = _Macro(parameters, body)

    def forget(self, name: str) -> None:
        self._macros.pop(name, None)

    def expand(self, tokens: list[Token]) -> list[Token]:
        if self._macros.keys().isdisjoint(token.text for token in tokens):
            return tokens
        unmarked: frozenset[str] = frozenset()
        return [token for token, _ in self._expand([(token, unmarked) for token in tokens], 0)]

    def holds(self, condition: list[Token], at: Location) -> bool:
        """Whether the condition of an `#if` is true."""
        waiting, decided = condition[::-1], []
        while waiting:
            token = waiting.pop()
            if token.text == "defined" and waiting:
                enclosed = [token.text for token in waiting[-1:-4:-2]] == ["(", ")"]
                name = [waiting.pop() for _ in range(3 if enclosed else 1)][enclosed]
                token = Token("number", "1" if name.text in self else "0", token.at)
            decided.append(token)
        waiting = [Token("end", "", at), *reversed(self.expand(decided))]
        value = _evaluate(waiting, 0, 0)
        if waiting[-1].kind != "end":
            raise _bad_condition(waiting[-1])
        return bool(value)

    def _expand(self, tokens: list[_Marked], depth: int) -> list[_Marked]:
        waiting, done = tokens[::-1], []
        while waiting:
            token, hidden = waiting.pop()
            macro = None if token.text in hidden else self._macros.get(token.text)
            if not macro or (macro.parameters is not None and not (waiting and waiting[-1][0].text == "(")):
                done.append((token, hidden))
                continue
            if depth + len(hidden) > MAX_DEPTH:
                raise InputError(f"macros nest more than {MAX_DEPTH} deep", token.at)
            given = {} if macro.parameters is None else _arguments(token, macro.parameters, waiting)
            given = {name: self._expand(argument, depth + 1) for name, argument in given.items()}
            hidden |= {token.text}
            for part in reversed(macro.body):
                pieces: Iterable[_Marked] = given.get(part.text, [(part._replace(at=token.at), hidden)])
                marked = [(piece, hidden | own) for piece, own in pieces]
                waiting += reversed(marked)
                self._room -= len(marked)
                if self._room < 0:
                    raise InputError(f"macros expand to more than {MAX_EXPANDED_TOKENS:,} tokens", token.at)
        return done


def _arguments(name: Token, parameters: list[str], waiting: list[_Marked]) -> dict[str, list[_Marked]]:
    """Take the parenthesis off the end of `waiting`, and give each parameter its part of it."""
    waiting.pop()
    arguments: list[list[_Marked]] = [[]]
    depth = 1
    while waiting:
        token, hidden = waiting.pop()
        depth += (token.text == "(") - (token.text == ")")
        if not depth:
            break
        if depth == 1 and token.text == ",":
            arguments.append([])
        else:
            arguments[-1].append((token, hidden))
    if depth:
        raise InputError(f"the arguments of the macro `{name.text}` are never closed", name.at)
    if len(arguments) != len(parameters) and (parameters or arguments != [[]]):
        raise InputError(f"the macro `{name.text}` takes {len(parameters)} argument(s), not {len(arguments)}", name.at)
    return dict(zip(parameters, arguments, strict=False))


def _evaluate(waiting: list[Token], lowest: int, depth: int) -> int:
    """Take an expression off the end of `waiting`, as far as its operators have at least the level `lowest`."""
    token = waiting.pop()
    if depth > MAX_DEPTH:
        raise InputError(f"the condition nests more than {MAX_DEPTH} deep", token.at)
    if token.text in ("!", "-"):
        value = _evaluate(waiting, len(_LEVELS), depth + 1)
        value = -value if token.text == "-" else not value
    elif token.text == "(":
        value = _evaluate(waiting, 0, depth + 1)
        if (closing := waiting.pop()).text != ")":
            raise _bad_condition(closing)
    elif token.kind == "name":  # as in C, what is no macro is false
        value = 0
    elif token.kind == "number" and not re.match("0[0-9]", token.text):  # C would read that as octal
        value = number_value(token)
    else:
        raise _bad_condition(token)
    while (binary := _BINARY.get(waiting[-1].text)) and binary[0] >= lowest:
        waiting.pop()
        value = binary[1](value, _evaluate(waiting, binary[0] + 1, depth + 1))
    return value


def _bad_condition(token: Token) -> InputError:
    if token.kind == "end":
        return InputError("the condition ends too early", token.at)
    return unsupported(f"C preprocessor conditions with `{token.text[:40]}` at this place", token.at)
