"""The parser of statements: declarations, directives and rules."""

from __future__ import annotations

from collections.abc import Iterator

from dfx._errors import InputError, suggest
from dfx.datalog._syntax import tree as syntax
from dfx.datalog._syntax.formulas import FormulaParser
from dfx.datalog._syntax.lexer import string_value
from dfx.datalog._syntax.preprocessor import tokenize
from dfx.datalog._syntax.tree import Name, Statement, unsupported

_ACTIONS = ("input", "output", "printsize")
_DIRECTIVES = ("decl", "type", *_ACTIONS, "include", "pragma", "plan")
# These tune Soufflé's evaluation and never change its rows.
_HINTS = ("brie", "btree", "btree_delete", "inline", "no_inline", "magic", "no_magic", "overridable")
QUALIFIERS = (*_HINTS, *_ACTIONS, "eqrel")
_HINT_PRAGMAS = ("magic-transform", "suppress-warnings", "no-warn", "disable-transformers", "inline-exclude", "jobs")
_LACKING = {
    ".comp": "components",
    ".init": "components",
    ".override": "components",
    ".functor": "user-defined functors",
    ".lattice": "lattices",
    ".limitsize": "`.limitsize` directives",
    "@": "annotations",
}


def parse_program(text: str, file: str, word_size: int) -> list[Statement]:
    parser = _StatementParser(tokenize(text, file, word_size))
    statements: list[Statement] = []
    while parser.token.kind != "end":
        statements += parser.statement()
    return statements


def parse_fact(text: str, file: str) -> tuple[syntax.Predicate, list[syntax.Cell | None]]:
    """Read `relation(constant, ...)`, where `_` stands for any cell and gives None."""
    parser = FormulaParser(tokenize(text, file))
    predicate = parser.predicate()
    parser.accept(".")
    if parser.token.kind != "end":
        raise parser.expected("the end of the fact")
    cells: list[syntax.Cell | None] = []
    for argument in predicate.arguments:
        if isinstance(argument, syntax.Literal):
            cells.append(argument.value)
        elif isinstance(argument, Name) and argument.text == "_":
            cells.append(None)
        else:
            raise InputError("expected a number, a symbol in double quotes, or `_`", argument.at)
    return predicate, cells


class _StatementParser(FormulaParser):
    def statement(self) -> Iterator[Statement]:
        token = self.token
        if token.text in _LACKING:
            raise unsupported(_LACKING[token.text], token.at)
        if token.text == "." and self.peek().kind == "name":
            name = self.peek().text
            raise InputError(f"unknown directive `.{name}`{suggest(name, list(_DIRECTIVES))}", token.at)
        if token.kind != "directive":
            yield from self._rules()
            return
        match self.advance().text[1:]:
            case "decl":
                yield from self._declarations()
            case "type":
                yield self._type()
            case "number_type" | "symbol_type" as old:
                yield syntax.TypeDeclaration(self.name("a type"), (Name(old.removesuffix("_type"), token.at),), True)
            case "pragma":
                self._pragma()
            case "plan":
                self.separated(self._plan)
            case action:
                names = self.separated(lambda: self.name("a relation"))
                parameters = dict(self.parenthesized(self._parameter)) if self.token.text == "(" else {}
                yield from (syntax.Directive(action, name, parameters) for name in names)

    def _rules(self) -> Iterator[syntax.Rule]:
        heads = self.separated(self.predicate)
        if self.token.text == "<=":
            raise unsupported("subsumption rules", self.token.at)
        if len(heads) == 1 and self.accept("."):
            yield syntax.Rule(heads[0], syntax.TRUE)
            return
        self.expect(":-", "`.` or `:-`" if len(heads) == 1 else "`:-`")
        body = self.body()
        self.expect(".", "`,` or the `.` that ends the rule")
        yield from (syntax.Rule(head, body) for head in heads)

    def _declarations(self) -> Iterator[Statement]:
        names = self.separated(lambda: self.name("a name for the relation"))
        if self.peek().text == "debug_delta":
            raise unsupported("`debug_delta` relations", self.peek().at)
        columns = self.parenthesized(self._column)
        qualifiers = []
        while self.token.text in QUALIFIERS and self.peek().text != "(":
            qualifiers.append(self.advance().text)
        if self.token.text == "choice-domain":
            raise unsupported("choice domains (`choice-domain`)", self.token.at)
        for name in names:
            yield syntax.Declaration(name, columns, tuple(qualifiers))
            yield from (syntax.Directive(action, name, {}) for action in qualifiers if action in _ACTIONS)

    def _column(self) -> tuple[Name, Name]:
        if self.token.text == "@":
            raise unsupported("annotations", self.token.at)
        name = self.name("a column name")
        self.expect(":", "`:` and the column's type")
        type_name = self._type_name()
        if self.token.text == "<":
            raise unsupported("lattices", self.token.at)
        return name, type_name

    def _type(self) -> syntax.TypeDeclaration:
        name = self.name("a name for the type")
        if self.accept("<:"):
            return syntax.TypeDeclaration(name, (self._type_name(),), True)
        if not self.accept("="):  # the old way to declare a subtype of symbol
            return syntax.TypeDeclaration(name, (Name("symbol", name.at),), True)
        if self.token.text == "[":
            raise unsupported("records", self.token.at)
        members = self.separated(self._type_name, "|")
        if self.token.text == "{":
            raise unsupported("algebraic data types (ADTs)", members[-1].at)
        return syntax.TypeDeclaration(name, members, False)

    def _type_name(self) -> Name:
        name = self.name("a type")
        if name.text == "float":
            raise unsupported("floats", name.at)
        if self.token.text == "." and self.token.at == name.at._replace(column=name.at.column + len(name.text)):
            raise unsupported("components, and so qualified names,", name.at)
        return name

    def _parameter(self) -> tuple[str, str]:
        key = self.name("a parameter")
        self.expect("=")
        if self.token.kind not in ("string", "name", "number"):
            raise self.expected("the parameter's value")
        value = self.advance()
        return key.text, string_value(value) if value.kind == "string" else value.text

    def _pragma(self) -> None:
        if self.token.kind != "string":
            raise self.expected("a string")
        key = self.advance()
        if string_value(key) not in _HINT_PRAGMAS:
            raise unsupported(f"pragmas such as {key.text}", key.at)
        if self.token.kind == "string":
            self.advance()

    def _plan(self) -> None:
        """Skip one join order; the planner chooses its own."""
        self._number()
        self.expect(":")
        self.parenthesized(self._number)

    def _number(self) -> None:
        if self.token.kind != "number":
            raise self.expected("a number")
        self.advance()
