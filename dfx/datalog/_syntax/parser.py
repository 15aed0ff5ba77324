"""The parser of statements: declarations, directives, components and rules."""

from __future__ import annotations

from collections.abc import Iterator

from dfx._errors import InputError, suggest
from dfx.datalog._operators import JOINS
from dfx.datalog._records import NIL, RECORD
from dfx.datalog._syntax import tree
from dfx.datalog._syntax.formulas import FormulaParser
from dfx.datalog._syntax.lexer import DIRECTIVES, Token, number_value, string_value
from dfx.datalog._syntax.tree import Name, RelationName, Statement, TypeName

_ACTIONS = ("input", "output", "printsize")
# These tune Soufflé's evaluation and never change its rows.
_HINTS = ("brie", "btree", "btree_delete", "no_inline", "magic", "no_magic")
QUALIFIERS = (*_HINTS, *_ACTIONS, "eqrel", "inline", "overridable")


def parse_program(tokens: list[Token]) -> list[Statement]:
    parser = _StatementParser(_without_annotations(tokens))
    statements: list[Statement] = []
    while parser.token.kind != "end":
        statements += parser.statement()
    return statements


def parse_fact(tokens: list[Token]) -> tree.Predicate:
    parser = FormulaParser(tokens)
    predicate = parser.predicate()
    parser.accept(".")
    if parser.token.kind != "end":
        raise parser.expected("the end of the fact")
    return predicate


def _without_annotations(tokens: list[Token]) -> list[Token]:
    """`@[...]` and `@![...]` are for other tools, and mean nothing to Soufflé either."""
    if "@" not in [token.text for token in tokens]:
        return tokens
    reader, kept = FormulaParser(tokens), []
    while reader.token.kind != "end":
        token = reader.advance()
        if token.text == "@" and reader.peek(reader.token.text == "!").text == "[":
            reader.accept("!")
            depth = 0
            while depth := depth + {"[": 1, "]": -1}.get(reader.advance().text, 0):
                if reader.token.kind == "end":
                    raise InputError("this annotation is never closed", token.at)
        else:
            kept.append(token)
    return [*kept, reader.token]


class _StatementParser(FormulaParser):
    def statement(self) -> Iterator[Statement]:
        token = self.token
        if token.text == "." and self.peek().kind == "name":  # a macro may have put the word after the dot
            self.advance()
            if (name := self.token.text) not in DIRECTIVES:
                raise InputError(f"unknown directive `.{name}`{suggest(name, [*DIRECTIVES, 'include'])}", token.at)
        elif token.kind != "directive":
            yield from self._rules()
            return
        match self.advance().text.lstrip("."):
            case "decl":
                yield from self._declarations()
            case "type":
                yield self._type()
            case "number_type" | "symbol_type" as old:
                yield tree.TypeDeclaration(self._new_type(), (TypeName(old.removesuffix("_type"), token.at),), True)
            case "lattice":
                yield self._lattice()
            case "functor":
                yield self._functor()
            case "comp":
                yield self._component()
            case "init":
                instance = self.name("a name for the instance")
                self.expect("=")
                yield tree.Instance(instance, self._component_type())
            case "override":
                raise InputError("`.override` can stand only in a component", token.at)
            case "pragma":
                yield tree.Pragma(self._string(), self._string() if self.token.kind == "string" else "")
            case "plan":  # it follows no rule, so it orders nothing
                self.separated(self._plan)
            case action:
                names = self.separated(self.relation_name)
                parameters = dict(self.enclosed(self._parameter)) if self.token.text == "(" else {}
                yield from (tree.Directive(action, name, parameters) for name in names)

    def _rules(self) -> Iterator[tree.Rule]:
        heads = self.separated(self.predicate)
        if len(heads) == 1 and self.accept("."):
            yield tree.Rule(heads[0])
            return
        dominating = self.predicate() if len(heads) == 1 and self.accept("<=") else None
        self.expect(":-", "`.` or `:-`" if len(heads) == 1 and not dominating else "`:-`")
        body = self.body()
        self.expect(".", "`,` or the `.` that ends the rule")
        plans = self.separated(self._plan) if self.accept(".plan") else ()
        yield from (tree.Rule(head, body, dominating, plans) for head in heads)

    def _declarations(self) -> Iterator[Statement]:
        names = [RelationName(*name) for name in self.separated(lambda: self.name("a name for the relation"))]
        columns: tuple[tree.Attribute, ...] = ()
        rounds_of = None
        if self.accept("="):
            self.expect("debug_delta")
            self.expect("(")
            rounds_of = self.relation_name()
            self.expect(")")
        else:
            columns = self.enclosed(self._column)
        qualifiers = []
        while self.token.text in QUALIFIERS and self.peek().text != "(":
            qualifiers.append(self.advance().text)
        domains = self.separated(self._choice_domain) if self.accept("choice-domain") else ()
        for name in names:
            yield tree.Declaration(name, columns, tuple(qualifiers), domains, rounds_of)
            yield from (tree.Directive(action, name, {}) for action in qualifiers if action in _ACTIONS)

    def _choice_domain(self) -> tuple[Name, ...]:
        if not self.accept("("):
            return (self.name("a column"),)
        names = self.separated(lambda: self.name("a column"))
        self.expect(")", "`,` or `)`")
        return names

    def _field(self) -> tree.Attribute:
        name = self.name("a column name")
        self.expect(":", "`:` and the column's type")
        return tree.Attribute(name, self.type_name())

    def _column(self) -> tree.Attribute:
        column = self._field()
        if not self.accept("<"):
            return column
        lattice = column.type if self.token.text == ">" else self._join_or_type()
        self.expect(">")
        return column._replace(lattice=lattice)

    def _join_or_type(self) -> TypeName:
        at = self.token.at
        return TypeName(self.advance().text, at) if self.token.text in JOINS else self.type_name()

    def _new_type(self) -> TypeName:
        return TypeName(*self.name("a name for the type"))

    def _type(self) -> tree.TypeDeclaration:
        name = self._new_type()
        if self.accept("<:"):
            return tree.TypeDeclaration(name, (self.type_name(),), True)
        if not self.accept("="):  # the old way to declare a subtype of symbol
            return tree.TypeDeclaration(name, (TypeName("symbol", name.at),), True)
        if self.token.text == "[":
            fields = self.enclosed(self._field, "[", "]")
            return tree.TypeDeclaration(
                name, branches=((TypeName(NIL, name.at), ()), (TypeName(RECORD, name.at), fields))
            )
        if self.peek().text == "{":
            return tree.TypeDeclaration(name, branches=self.separated(self._branch, "|"))
        return tree.TypeDeclaration(name, self.separated(self.type_name, "|"))

    def _branch(self) -> tuple[TypeName, tuple[tree.Attribute, ...]]:
        return TypeName(*self.name("a name for the branch")), self.enclosed(self._field, "{", "}")

    def _lattice(self) -> tree.LatticeDeclaration:
        name = self._new_type()
        self.expect("<", "`<>`")
        self.expect(">")
        return tree.LatticeDeclaration(name, self.enclosed(self._lattice_operation, "{", "}"))

    def _lattice_operation(self) -> tuple[Name, tree.Expression]:
        name = self.name("Bottom, Top, Lub or Glb")
        self.expect("->")
        return name, self.expression()

    def _functor(self) -> tree.FunctorDeclaration:
        name = self.name("a name for the functor")
        parameters = self.enclosed(lambda: self._field().type if self.peek().text == ":" else self.type_name())
        self.expect(":", "`:` and the type of the result")
        result = self.type_name()
        is_stateful = self.peek().text != "(" and self.accept("stateful")
        return tree.FunctorDeclaration(name, parameters, result, is_stateful)

    def _component(self) -> tree.Component:
        depth = self.descend()
        own = self._component_type()
        bases = []
        while self.accept(":") or self.accept(","):
            bases.append(self._component_type())
        self.expect("{")
        body: list[Statement] = []
        overrides = []
        while not self.accept("}"):
            if self.token.kind == "end":
                raise InputError(f"the component `{own.name.text}` is never closed", own.name.at)
            if self.accept(".override"):
                overrides.append(self.name("a relation"))
            else:
                body += self.statement()
        self.ascend(depth)
        return tree.Component(own, tuple(bases), tuple(body), tuple(overrides))

    def _component_type(self) -> tree.ComponentType:
        name = self.name("a component")
        parameters = self.enclosed(self._join_or_type, "<", ">") if self.token.text == "<" else ()
        return tree.ComponentType(name, tuple(Name(*parameter) for parameter in parameters))

    def _parameter(self) -> tuple[str, str]:
        key = self.name("a parameter")
        self.expect("=")
        if self.token.kind not in ("string", "name", "number"):
            raise self.expected("the parameter's value")
        return key.text, self._string() if self.token.kind == "string" else self.advance().text

    def _string(self) -> str:
        if self.token.kind != "string":
            raise self.expected("a string")
        return string_value(self.advance())

    def _plan(self) -> tuple[int, ...]:
        """One order of a rule's atoms. Its first atom says which version of the rule it is for, so the label goes."""
        self._number()
        self.expect(":")
        return self.enclosed(self._number)

    def _number(self) -> int:
        if self.token.kind != "number":
            raise self.expected("a number")
        return int(number_value(self.advance()))
