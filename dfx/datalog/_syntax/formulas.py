"""The parser of expressions and rule bodies."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from dfx._errors import InputError
from dfx.datalog._syntax import tree as syntax
from dfx.datalog._syntax.lexer import Token, number_value, string_value
from dfx.datalog._syntax.tree import Expression, Formula, Name, unsupported

MAX_NESTING = 120
_AGGREGATE_NESTING = 5  # an aggregate takes this many times the stack that a parenthesis does

_LEVELS = ["lor", "lxor", "land", "bor", "bxor", "band", "bshl bshr bshru", "+ -", "* / %", "", "^"]
_PRECEDENCE = {operator: level for level, operators in enumerate(_LEVELS) for operator in operators.split()}
_PREFIXES = {"-": "negate", "bnot": "bnot", "lnot": "lnot"}
_COMPARISONS = {"=", "!=", "<", "<=", ">", ">="}
_FUNCTIONS = {"cat", "strlen", "substr", "to_number", "to_string", "to_unsigned", "range", "min", "max"}
_AGGREGATES = {"count", "sum", "min", "max"}
_LACKING = {
    "[": "records",
    "nil": "records",
    "$": "algebraic data types (ADTs) and `$` counters",
    "@": "user-defined functors, user-defined aggregates and annotations",
    "autoinc": "`autoinc` counters",
    "recursive_iteration_cnt": "iteration counters",
    "to_float": "floats",
    "mean": "floats, and so `mean` aggregates,",
    "ord": "symbol ordinals (`ord`)",
}
_SPELLED_OTHERWISE = {"==": "=", "&&": ",", "and": ",", "||": ";", "or": ";"}
RESERVED = {*_PRECEDENCE, *_PREFIXES, *_FUNCTIONS, *_AGGREGATES, *_LACKING}
RESERVED |= {"as", "match", "contains", "true", "false", "choice-domain"}

_Item = TypeVar("_Item")


class FormulaParser:
    """Recursive descent over a list of tokens, to a bounded depth."""

    def __init__(self, tokens: list[Token]) -> None:
        self._tokens = tokens
        self._position = 0
        self._depth = 0
        self.token = tokens[0]

    def peek(self, ahead: int = 1) -> Token:
        return self._tokens[min(self._position + ahead, len(self._tokens) - 1)]

    def advance(self) -> Token:
        token = self.token
        if token.kind != "end":
            self._position += 1
            self.token = self._tokens[self._position]
        return token

    def accept(self, text: str) -> bool:
        if found := self.token.text == text:
            self.advance()
        return found

    def expect(self, text: str, wanted: str = "") -> None:
        if not self.accept(text):
            raise self.expected(wanted or f"`{text}`")

    def expected(self, wanted: str) -> InputError:
        found = "the end of the text" if self.token.kind == "end" else f"`{self.token.text[:40]}`"
        if self.token.kind == "name" and self.token.text in RESERVED:
            found += ", which is a reserved word"
        elif self.token.text in _SPELLED_OTHERWISE:
            found += f"; Datalog writes that as `{_SPELLED_OTHERWISE[self.token.text]}`"
        return InputError(f"expected {wanted}, found {found}", self.token.at)

    def name(self, wanted: str) -> Name:
        if self.token.kind != "name" or self.token.text in RESERVED:
            raise self.expected(wanted)
        token = self.advance()
        return Name(token.text, token.at)

    def separated(self, item: Callable[[], _Item], separator: str = ",") -> tuple[_Item, ...]:
        items = [item()]
        while self.accept(separator):
            items.append(item())
        return tuple(items)

    def parenthesized(self, item: Callable[[], _Item]) -> tuple[_Item, ...]:
        self.expect("(")
        items = () if self.token.text == ")" else self.separated(item)
        self.expect(")", "`,` or `)`")
        return items

    def predicate(self) -> syntax.Predicate:
        name = self.name("a relation")
        if self.token.text == "." and self.peek().kind == "name":
            raise unsupported("components, and so qualified names,", name.at)
        return syntax.Predicate(name.text, self.parenthesized(self.expression), name.at)

    def body(self) -> Formula:
        return syntax.Either(self.separated(lambda: syntax.All(self.separated(self._condition)), ";"))

    def _condition(self) -> Formula:
        token, depth = self.token, self._descend()
        formula: Formula
        if self.accept("!"):
            formula = syntax.Not(self._condition())
        elif token.text in ("true", "false"):
            formula = syntax.TRUE if self.advance().text == "true" else syntax.FALSE
        elif token.text in ("match", "contains"):
            self.advance()
            arguments = self.parenthesized(self.expression)
            if len(arguments) != 2:
                raise InputError(f"`{token.text}` takes 2 arguments, not {len(arguments)}", token.at)
            formula = syntax.Constraint(token.text, arguments[0], arguments[1], token.at)
        elif token.text == "(" and not self._opens_operand():
            self.advance()
            formula = self.body()
            self.expect(")")
        elif token.kind == "name" and token.text not in RESERVED and self.peek().text in ("(", "."):
            formula = self.predicate()
        elif token.text == "not" and self.peek().kind == "name" and self.peek().text not in _PRECEDENCE:
            raise InputError("Datalog writes `not` as `!`", token.at)
        else:
            left = self.expression()
            if isinstance(left, syntax.Call) and left.operator in _FUNCTIONS and self.token.text in (",", ".", ";"):
                raise InputError(f"`{left.operator}` is a function, not a relation; compare its result", left.at)
            if self.token.text not in _COMPARISONS:
                raise self.expected("a comparison")
            operator = self.advance()
            formula = syntax.Constraint(operator.text, left, self.expression(), operator.at)
        self._depth = depth
        return formula

    def _opens_operand(self) -> bool:
        """Whether this parenthesis holds an expression, as in `(x + 1) < y`, and not a group of conditions."""
        following = self.peek(self._parenthesis()[0]).text
        return following in _PRECEDENCE or following in _COMPARISONS

    def _parenthesis(self) -> tuple[int, bool]:
        """How many tokens the parenthesis that opens here spans, and whether it directly holds a comma."""
        length, depth, has_comma = 1, 1, False
        while depth and (token := self.peek(length)).kind != "end":
            depth += (token.text in ("(", "{")) - (token.text in (")", "}"))
            has_comma |= depth == 1 and token.text == ","
            length += 1
        return length, has_comma

    def expression(self, lowest: int = 0) -> Expression:
        depth = self._descend()
        left = self._operand()
        while (level := _PRECEDENCE.get(self.token.text, -1)) >= lowest:
            self._descend()  # a chain of operators is as deep a tree as a nest of them
            operator = self.advance()
            right = self.expression(level if operator.text == "^" else level + 1)
            left = syntax.Call(operator.text, (left, right), operator.at)
        self._depth = depth
        return left

    def _operand(self) -> Expression:
        token = self.token
        if token.kind == "string":
            return syntax.Literal(string_value(self.advance()), token.at)
        if token.kind in ("number", "address"):
            return syntax.Literal(number_value(self.advance()), token.at, token.text.endswith("u"))
        if token.text in _LACKING:
            raise unsupported(_LACKING[token.text], token.at)
        if token.text in _PREFIXES:
            self.advance()
            operand = self.expression(_PRECEDENCE["^"])
            if token.text == "-" and isinstance(operand, syntax.Literal) and isinstance(operand.value, int):
                return syntax.Literal(-operand.value, token.at, operand.unsigned)
            return syntax.Call(_PREFIXES[token.text], (operand,), token.at)
        if self.accept("("):
            inner = self.expression()
            self.expect(")")
            return inner
        if self.accept("as"):
            self.expect("(")
            argument = self.expression()
            self.expect(",")
            cast = syntax.Cast(argument, self.name("a type"), token.at)
            self.expect(")")
            return cast
        if token.text in _FUNCTIONS or token.text in _AGGREGATES:
            self.advance()
            if token.text in _AGGREGATES and not (
                token.text in _FUNCTIONS and self.token.text == "(" and self._parenthesis()[1]
            ):
                return self._aggregate(token)
            return syntax.Call(token.text, self.parenthesized(self.expression), token.at)
        name = self.name("a variable, a constant or an expression")
        if self.token.text == "(":
            raise InputError(f"unknown function `{name.text}`", name.at)
        return name

    def _aggregate(self, operator: Token) -> syntax.Aggregate:
        self._descend(_AGGREGATE_NESTING)
        value = None if operator.text == "count" else self.expression()
        self.expect(":", f"`:` and the body of the `{operator.text}` aggregate")
        if not self.accept("{"):
            return syntax.Aggregate(operator.text, value, self.predicate(), operator.at)
        body = self.body()
        self.expect("}", "`,` or `}`")
        return syntax.Aggregate(operator.text, value, body, operator.at)

    def _descend(self, levels: int = 1) -> int:
        self._depth += levels
        if self._depth > MAX_NESTING:
            raise InputError(f"the rule nests more than {MAX_NESTING} levels deep; split it", self.token.at)
        return self._depth - levels
