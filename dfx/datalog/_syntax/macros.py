"""C's macros, by Prosser's algorithm: each token carries the macros that it came from, and cannot call them."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

from dfx._errors import InputError
from dfx.datalog._syntax.lexer import Token, rescan, spelling
from dfx.datalog._types import spell

MAX_DEPTH = 100
MAX_EXPANDED_TOKENS = 2_000_000

_Marked = tuple[Token, frozenset[str]]
_Arguments = dict[str, list[_Marked]]
_NONE: frozenset[str] = frozenset()


class _Macro(NamedTuple):
    parameters: list[str] | None
    body: list[Token]
    is_variadic: bool = False


class Macros:
    """The macros defined so far. What one expands to is located where it was used."""

    def __init__(self, include_chain: Callable[[], str]) -> None:
        counter = count()
        self._macros: dict[str, _Macro | Callable[[Token], str | int]] = {
            "__FILE__": lambda token: token.at.file,
            "__LINE__": lambda token: token.at.line,
            "__INCL__": lambda token: include_chain(),
            "__COUNTER__": lambda token: next(counter),
            "__DATE__": lambda token: time.asctime()[4:11] + time.asctime()[20:],
            "__TIME__": lambda token: time.asctime()[11:19],
        }
        self._room = MAX_EXPANDED_TOKENS

    def __contains__(self, name: str) -> bool:
        return name in self._macros

    def define(self, name: Token, body: list[Token]) -> None:
        parameters, is_variadic = None, False
        if body and body[0].text == "(" and not body[0].spaced:
            end = next((number for number, token in enumerate(body) if token.text == ")"), 0)
            listed, body = " ".join(token.text for token in body[1:end]), body[end + 1 :]
            is_variadic = listed.endswith("...")
            listed = re.sub(r"(^|, )[.]{3}$", r"\1__VA_ARGS__", listed).removesuffix(" ...")
            parameters = listed.split(" , ") if listed else []
            if not end or not all(map(str.isidentifier, parameters)):
                raise InputError("expected the macro's parameters, with commas between them, then `)`", name.at)
            body = [piece for token in body for piece in _split_at_question_marks(token, parameters)]
            for token, following in zip(body, [*body[1:], None], strict=False):
                if token.text == "#" and not (following and following.text in parameters):
                    raise InputError("`#` must be followed by a parameter of the macro", token.at)
        for token in body[:1] + body[-1:]:
            if token.text == "##":
                raise InputError("`##` needs a token on each side", token.at)
        self._macros[name.text] = _Macro(parameters, body, is_variadic)

    def forget(self, name: str) -> None:
        self._macros.pop(name, None)

    def expand(self, tokens: list[Token]) -> list[Token]:
        if self._macros.keys().isdisjoint([token.text for token in tokens]):
            return tokens
        return [token for token, _ in self._expand([(token, _NONE) for token in tokens], 0)]

    def _expand(self, tokens: list[_Marked], depth: int) -> list[_Marked]:
        waiting, done = tokens[::-1], []
        while waiting:
            token, hidden = waiting.pop()
            macro = None if token.text in hidden else self._macros.get(token.text)
            if callable(macro):
                done.append((rescan(spell(macro(token)), token)[0], hidden))
                continue
            if not macro or (macro.parameters is not None and not (waiting and waiting[-1][0].text == "(")):
                done.append((token, hidden))
                continue
            if depth + len(hidden) > MAX_DEPTH:
                raise InputError(f"macros nest more than {MAX_DEPTH} deep", token.at)
            arguments: _Arguments = {}
            if macro.parameters is not None:
                arguments, hidden_at_end = _arguments(token, macro, waiting)
                hidden &= hidden_at_end
            hidden |= {token.text}
            result = self._substitute(token, macro, arguments, depth)
            if result:
                result[0] = result[0][0]._replace(spaced=token.spaced), result[0][1]
            waiting += [(piece, hidden | own if own else hidden) for piece, own in reversed(result)]
        return done

    def _substitute(self, use: Token, macro: _Macro, arguments: _Arguments, depth: int) -> list[_Marked]:
        expanded: _Arguments = {}

        def expansion(name: str) -> list[_Marked]:
            if name not in expanded:
                expanded[name] = self._expand(arguments[name], depth + 1)
            return expanded[name]

        rest = list(arguments)[-1] if macro.is_variadic else None
        body = list(_without_options(macro.body, lambda: bool(expansion(rest)))) if rest else macro.body
        marks = ["", *(token.text for token in body), ""]
        result: list[_Marked] = []
        left_is_empty = True
        for token, before, after in zip(body, marks, marks[2:], strict=False):
            if token.text == "##" or (before == "#" and token.text in arguments):
                continue
            if token.text == "#" and after in arguments:
                pieces = [(_stringified([piece for piece, _ in arguments[after]], use), _NONE)]
            elif token.text in arguments:
                pieces = list(arguments[token.text] if "##" in (before, after) else expansion(token.text))
            else:
                pieces = [(token._replace(at=use.at), _NONE)] if token.text else []
            if pieces:
                pieces[0] = pieces[0][0]._replace(spaced=token.spaced), pieces[0][1]
            if before != "##" or left_is_empty:
                left_is_empty = not pieces
            elif token.text == rest and result[-1][0].text == ",":  # GNU's `, ## __VA_ARGS__`
                del result[len(result) - (not pieces) :]
            elif pieces:
                pieces = _pasted(result.pop()[0], pieces)
            result += pieces
            self._room -= len(pieces) + sum(len(piece.text) for piece, _ in pieces[:1]) // 8
            if self._room < 0:
                raise InputError(f"macros expand to more than {MAX_EXPANDED_TOKENS:,} tokens", use.at)
        return result


def _split_at_question_marks(token: Token, parameters: list[str]) -> list[Token]:
    """`?x` is one name in Datalog but two tokens in C, so a parameter `x` is replaced in it."""
    pieces = re.findall(r"\w+|\?", token.text) if token.kind == "name" and "?" in token.text else []
    return [token] if set(pieces).isdisjoint(parameters) else rescan("##".join(pieces), token)


def _without_options(body: list[Token], is_given: Callable[[], bool]) -> Iterator[Token]:
    """`body` with each `__VA_OPT__(...)` replaced by its contents, or by an empty token if there are no arguments."""
    waiting = [(token, _NONE) for token in reversed(body)]
    while waiting:
        token, _ = waiting.pop()
        if token.text == "__VA_OPT__" and waiting and waiting[-1][0].text == "(":
            (contents,), _ = _parenthesis(token, waiting, 1)
            pieces = [piece for piece, _ in contents] if contents and is_given() else [token._replace(text="")]
            yield from (pieces[0]._replace(spaced=token.spaced), *pieces[1:])
        else:
            yield token


def _stringified(tokens: Sequence[Token], use: Token) -> Token:
    escaped = (token._replace(text=spell(token.text)[1:-1]) if '"' in token.text else token for token in tokens)
    return Token("string", f'"{spelling(escaped)}"', use.at)


def _pasted(left: Token, right: list[_Marked]) -> list[_Marked]:
    """`left ## right`. What C reads as one token, such as `32bit`, may be two here."""
    length = 1 + (
        len(right) > 1 and right[0][0].kind == "number" and right[1][0].kind == "name" and not right[1][0].spaced
    )
    text = left.text + "".join(token.text for token, _ in right[:length])
    return [*((token, _NONE) for token in rescan(text, left)), *right[length:]]


def _arguments(name: Token, macro: _Macro, waiting: list[_Marked]) -> tuple[_Arguments, frozenset[str]]:
    """Give each parameter its part of the parenthesis at the end of `waiting`."""
    parameters = macro.parameters or []
    parts, hidden = _parenthesis(name, waiting, len(parameters) if macro.is_variadic else None)
    if macro.is_variadic and len(parts) == len(parameters) - 1:
        parts.append([])
    if len(parts) != len(parameters) and (parameters or parts != [[]]):
        wanted = f"at least {len(parameters) - 1}" if macro.is_variadic else len(parameters)
        raise InputError(f"the macro `{name.text}` takes {wanted} argument(s), not {len(parts)}", name.at)
    return dict(zip(parameters, parts, strict=False)), hidden


def _parenthesis(name: Token, waiting: list[_Marked], most: int | None) -> tuple[list[list[_Marked]], frozenset[str]]:
    """Take a parenthesis off `waiting`: at `most` so many parts between commas, and the macros that `)` came from."""
    waiting.pop()
    parts: list[list[_Marked]] = [[]]
    depth = 1
    while waiting:
        token, hidden = waiting.pop()
        depth += (token.text == "(") - (token.text == ")")
        if not depth:
            return parts, hidden
        if depth == 1 and token.text == "," and len(parts) != most:
            parts.append([])
        else:
            parts[-1].append((token, hidden))
    raise InputError(f"the arguments of the macro `{name.text}` are never closed", name.at)
