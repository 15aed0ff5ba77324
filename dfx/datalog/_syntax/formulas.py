"""The parser of expressions and rule bodies."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from dfx._errors import InputError
from dfx.datalog._operators import AGGREGATES, COMPARISONS, FUNCTIONS, INFIX, PREFIX, RESERVED
from dfx.datalog._records import NIL, RECORD
from dfx.datalog._syntax import tree
from dfx.datalog._syntax.lexer import Token, number_value, string_value
from dfx.datalog._syntax.tree import Expression, Formula, Name, RelationName, TypeName

MAX_NESTING = 120
_AGGREGATE_NESTING = 5  # an aggregate takes this many times the stack that a parenthesis does

_POWER = INFIX["^"].precedence
_MARKS = {name for name in COMPARISONS if not name[-1].isalpha()}
_SPELLED_OTHERWISE = {"==": "=", "&&": ",", "and": ",", "||": ";", "or": ";"}

_Item = TypeVar("_Item")


class _MinusZero(int):
    """The literal `-0`, which is 0 as an integer and the negative zero as a float."""

    def __float__(self) -> float:
        return -0.0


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

    def word(self, wanted: str) -> Token:
        if self.token.kind != "name" or self.token.text in RESERVED:
            raise self.expected(wanted)
        return self.advance()

    def name(self, wanted: str) -> Name:
        token = self.word(wanted)
        return Name(token.text, token.at)

    def relation_name(self) -> RelationName:
        at = self.token.at
        return RelationName(self._qualified("a relation"), at)

    def type_name(self) -> TypeName:
        at = self.token.at
        return TypeName(self._qualified("a type"), at)

    def _qualified(self, wanted: str) -> str:
        text = self.word(wanted).text
        while True:
            if self.token.kind == "directive" and not (self.token.spaced or self.peek().spaced):  # as in `c.type,`
                text += self.advance().text
            elif self.token.text == "." and self.peek().kind == "name" and not self._at_directive():
                text += self.advance().text + self.advance().text
            else:
                return text

    def _at_directive(self) -> bool:
        """Whether this looks like ` .word name`, which a macro made or which is misspelled."""
        return self.token.spaced and not self.peek().spaced and self.peek(2).kind == "name"

    def separated(self, item: Callable[[], _Item], separator: str = ",") -> tuple[_Item, ...]:
        items = [item()]
        while self.accept(separator):
            items.append(item())
        return tuple(items)

    def enclosed(self, item: Callable[[], _Item], opener: str = "(", closer: str = ")") -> tuple[_Item, ...]:
        self.expect(opener)
        items = () if self.token.text == closer else self.separated(item)
        if not self.accept(closer):
            raise self.expected(f"`,` or `{closer}`")
        return items

    def predicate(self) -> tree.Predicate:
        name = self.relation_name()
        return tree.Predicate(name, self.enclosed(self.expression), name.at)

    def body(self) -> Formula:
        return tree.Either(self.separated(lambda: tree.All(self.separated(self._condition)), ";"))

    def _condition(self) -> Formula:
        token, depth = self.token, self.descend()
        formula: Formula
        if self.accept("!"):
            formula = tree.Not(self._condition())
        elif token.text in ("true", "false"):
            formula = tree.TRUE if self.advance().text == "true" else tree.FALSE
        elif token.kind == "name" and token.text in COMPARISONS:
            self.advance()
            formula = tree.Constraint(token.text, self.enclosed(self.expression), token.at)
        elif token.text == "(" and not self._opens_operand():
            self.advance()
            formula = self.body()
            self.expect(")")
        elif token.kind == "name" and token.text not in RESERVED and self.peek().text in ("(", "."):
            formula = self.predicate()
        elif token.text == "not" and self.peek().kind == "name" and self.peek().text not in INFIX:
            raise InputError("Datalog writes `not` as `!`", token.at)
        else:
            left = self.expression()
            if isinstance(left, tree.Call) and left.operator not in INFIX and self.token.text in (",", ".", ";"):
                raise InputError(f"`{left.operator}` is a function, not a relation; compare its result", left.at)
            if self.token.text not in _MARKS:
                raise self.expected("a comparison")
            operator = self.advance()
            formula = tree.Constraint(operator.text, (left, self.expression()), operator.at)
        self.ascend(depth)
        return formula

    def _opens_operand(self) -> bool:
        """Whether this parenthesis holds an expression, as in `(x + 1) < y`, and not a group of conditions."""
        following = self.peek(self._bracket()[0]).text
        return following in INFIX or following in _MARKS

    def _bracket(self) -> tuple[int, bool]:
        """How many tokens the bracket that opens here spans, and whether it directly holds a comma."""
        length, depth, has_comma = 1, 1, False
        while depth and (token := self.peek(length)).kind != "end":
            depth += (token.text in ("(", "{", "[")) - (token.text in (")", "}", "]"))
            has_comma |= depth == 1 and token.text == ","
            length += 1
        return length, has_comma

    def expression(self, lowest: int = 0) -> Expression:
        depth = self.descend()
        left = self._operand()
        while (infix := INFIX.get(self.token.text)) and infix.precedence >= lowest:
            self.descend()  # a chain of operators is as deep a tree as a nest of them
            at = self.advance().at
            left = tree.Call(infix.name, (left, self.expression(min(infix.precedence + 1, _POWER))), at)
        self._depth = depth
        return left

    def _operand(self) -> Expression:
        token = self.token
        if token.kind == "string":
            return tree.Literal(string_value(self.advance()), token.at)
        if token.kind in ("number", "float", "address"):
            return tree.Literal(number_value(self.advance()), token.at, token.text.endswith("u"))
        if token.text in PREFIX:
            self.advance()
            operand = self.expression(_POWER)
            if token.text == "-" and isinstance(operand, tree.Literal) and not isinstance(operand.value, str):
                is_zero = type(operand.value) is int and operand.value == 0
                return tree.Literal(_MinusZero() if is_zero else -operand.value, token.at, operand.unsigned)
            return tree.Call(token.text, (operand,), token.at)
        if self.accept("("):
            inner = self.expression()
            self.expect(")")
            return inner
        if token.text in ("[", "$", NIL):
            return self._construct()
        if self.accept("@"):
            if self.accept("@"):
                return self._aggregate("@" + self.word("a functor").text, token)
            return tree.Call("@" + self.word("a functor").text, self.enclosed(self.expression), token.at)
        if self.accept("as"):
            self.expect("(")
            argument = self.expression()
            self.expect(",")
            cast = tree.Cast(argument, self.type_name(), token.at)
            self.expect(")")
            return cast
        if token.text in FUNCTIONS or token.text in AGGREGATES:
            self.advance()
            if token.text in AGGREGATES and not (
                token.text in FUNCTIONS and self.token.text == "(" and self._bracket()[1]
            ):
                return self._aggregate(token.text, token)
            return tree.Call(token.text, self.enclosed(self.expression), token.at)
        name = self.name("a variable, a constant or an expression")
        if self.token.text == "(":
            raise InputError(f"unknown function `{name.text}`; a functor is called as `@{name.text}(...)`", name.at)
        return name

    def _construct(self) -> Expression:
        at = self.token.at
        if self.accept(NIL):
            return tree.Construct(TypeName(NIL, at), (), at)
        if not self.accept("$"):
            return tree.Construct(TypeName(RECORD, at), self.enclosed(self.expression, "[", "]"), at)
        if self.token.kind != "name" or self.token.text in INFIX:  # the old way to write `autoinc()`
            return tree.Call("autoinc", (), at)
        text = self.word("a branch").text
        while self.token.text == "." and not self.peek().spaced and self.peek().kind == "name":  # else the rule ends
            text += self.advance().text + self.advance().text
        return tree.Construct(TypeName(text, at), self.enclosed(self.expression) if self.token.text == "(" else (), at)

    def _aggregate(self, operator: str, token: Token) -> tree.Aggregate:
        self.descend(_AGGREGATE_NESTING)
        target = None if operator == "count" else self.expression()
        self.expect(":", f"`:` and the body of the `{operator}` aggregate")
        initial = None
        if operator not in AGGREGATES:
            initial = self.expression()
            self.expect(",", "`,` and the body of the aggregate")
        if not self.accept("{"):
            return tree.Aggregate(operator, target, self.predicate(), token.at, initial)
        body = self.body()
        self.expect("}", "`,` or `}`")
        return tree.Aggregate(operator, target, body, token.at, initial)

    def descend(self, levels: int = 1) -> int:
        """Go deeper. The result is the depth before, for `ascend`."""
        self._depth += levels
        if self._depth > MAX_NESTING:
            raise InputError(f"the text nests more than {MAX_NESTING} levels deep; split it", self.token.at)
        return self._depth - levels

    def ascend(self, depth: int) -> None:
        self._depth = depth
