"""Statements, resolved and checked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from dfx._errors import InputError, Location
from dfx.datalog._checking.clauses import Atom, Clause, Constant, flatten, walk
from dfx.datalog._checking.inference import Schema, check, unknown_relation
from dfx.datalog._checking.strata import check_stratified, dependencies
from dfx.datalog._checking.type_declarations import Types
from dfx.datalog._evaluation.planner import check_grounded
from dfx.datalog._io.delimited import Format, file_format
from dfx.datalog._relations import Column, HostRelation
from dfx.datalog._syntax import tree as syntax
from dfx.datalog._syntax.formulas import RESERVED
from dfx.datalog._syntax.tree import Name, Row

_HOST = Location("<host>")


class Program:
    """A program that is ready to run: constructing one raises every error that the text alone can show."""

    def __init__(
        self,
        statements: list[syntax.Statement],
        hosts: Iterable[HostRelation],
        host_types: Mapping[str, str],
        infer: bool,
        word_size: int,
    ) -> None:
        if word_size not in (32, 64):
            raise ValueError(f"the word size is 32 or 64, not {word_size}")
        self.word_size = word_size
        self.types = _declare_types(statements, host_types)
        self.schema: Schema = {}
        self._inline: set[str] = set()
        rules = [statement for statement in statements if isinstance(statement, syntax.Rule)]
        for statement in statements:
            if isinstance(statement, syntax.Declaration):
                self._declare(statement)
                rules += _equivalence_rules(statement) if "eqrel" in statement.qualifiers else ()
                if "inline" in statement.qualifiers:
                    self._inline.add(statement.name.text)
        self.facts: dict[str, dict[Row, Location]] = {}
        rules = self._take_facts(rules)
        clauses = [clause for rule in rules for clause in flatten(rule)]
        self.hosts: dict[str, HostRelation] = {}
        # A program's own relation wins, so that a host can gain relations without breaking anyone's rules.
        filled = {rule.head.relation for rule in rules} | _inputs(statements)
        for host in hosts:
            if host.name in self.schema:
                if host.name not in filled:
                    self._restate(host, host_types)
            elif not (infer and host.name in filled and _is_another(host, clauses)):
                self._declare_host(host, host_types)
        for rule in rules:
            self._check_not_hosted(rule.head.relation, rule.head.at)

        check(clauses, self.schema, self.types, word_size, infer)
        self.clauses: dict[str, list[Clause]] = {}
        for clause in clauses:
            self._add(clause)
        self.graph = dependencies(self.schema, clauses)
        check_stratified(self.graph, clauses)

        self.files: dict[str, list[tuple[str, Format]]] = {"input": [], "output": [], "printsize": []}
        for statement in statements:
            if isinstance(statement, syntax.Directive):
                self._direct(statement)

    def checked(self, name: str, rows: Iterable[Row]) -> list[Row]:
        """`rows` from Python, which must suit the columns of `name`."""
        classes = tuple(str if column.base == "symbol" else int for column in self.schema[name])
        result = list(map(tuple, rows))
        for row in result:
            if tuple(map(type, row)) != classes:
                wanted = ", ".join(wanted.__name__ for wanted in classes)
                raise InputError(f"a row of `{name}` must be ({wanted}), but one is {row!r}")
        return result

    def _declare(self, declaration: syntax.Declaration) -> None:
        name = declaration.name
        if name.text in self.schema:
            raise InputError(f"the relation `{name.text}` is already declared", name.at)
        columns: dict[str, Column] = {}
        for column, type_name in declaration.columns:
            if column.text in columns:
                raise InputError(f"`{name.text}` already has a column `{column.text}`", column.at)
            columns[column.text] = Column(column.text, type_name.text, self.types.base(type_name))
        self.schema[name.text] = tuple(columns.values())

    def _restate(self, host: HostRelation, host_types: Mapping[str, str]) -> None:
        """A `.decl` that nothing fills, with columns like the host's, means the host's relation."""
        bases = [self.types.bases[self._host_type(name, host_types)] for name in host.columns.values()]
        if bases == [column.base for column in self.schema[host.name]]:
            self.hosts[host.name] = host

    def _host_type(self, name: str, host_types: Mapping[str, str]) -> str:
        """`name`, or the nearest type above it that the program has not declared as something else."""
        while name in host_types and self.types.bases[name] != self.types.bases[host_types[name]]:
            name = host_types[name]
        return name

    def _declare_host(self, host: HostRelation, host_types: Mapping[str, str]) -> None:
        if host.name in RESERVED:
            raise ValueError(f"no rule could mention a relation called {host.name}, which is a reserved word")
        if not host.rows and not (host.lookup and host.columns):
            raise ValueError(f"the host relation {host.name} has neither rows nor a lookup")
        if not all(need and set(need) <= host.columns.keys() for need in host.needs):
            raise ValueError(f"each need of {host.name} must list some of its columns; with none bound, rows is used")
        columns = tuple(
            (Name(name, _HOST), Name(self._host_type(type_name, host_types), _HOST))
            for name, type_name in host.columns.items()
        )
        self.hosts[host.name] = host
        self._declare(syntax.Declaration(Name(host.name, _HOST), columns))

    def _check_not_hosted(self, name: str, at: Location) -> None:
        if name in self.hosts:
            raise InputError(
                f"`{name}` is built in, so nothing can be added to it; choose another name, or hide it with a .decl", at
            )

    def _take_facts(self, rules: list[syntax.Rule]) -> list[syntax.Rule]:
        """Store the plain facts. The result is what needs checking: the rules, and one fact of each shape."""
        left, shapes = [], set()
        for rule in rules:
            relation, arguments, at = rule.head
            literals = [argument for argument in arguments if isinstance(argument, syntax.Literal)]
            if rule.body is syntax.TRUE and len(literals) == len(arguments):
                self.facts.setdefault(relation, {}).setdefault(tuple([literal.value for literal in literals]), at)
                shape = relation, *map(self._shape, literals)
                if shape in shapes:
                    continue
                shapes.add(shape)
            left.append(rule)
        return left

    def _shape(self, literal: syntax.Literal) -> object:
        """All that decides which columns take a constant: for a number, its suffix and which words it fits."""
        return None if isinstance(literal.value, str) else (literal.unsigned, literal.value >> self.word_size - 1)

    def _add(self, clause: Clause) -> None:
        head = clause.head
        row = tuple(term.value for term in head.terms if isinstance(term, Constant))
        if not clause.body and len(row) == len(head.terms):
            self.facts.setdefault(head.relation, {}).setdefault(row, head.at)
            return
        try:
            check_grounded(clause, self.hosts)
        except InputError as error:
            if head.relation in self._inline:
                feature = "`inline` relations that only their callers ground"
                raise syntax.unsupported(feature, head.at, error.message) from None
            raise
        self.clauses.setdefault(head.relation, []).append(clause)

    def _direct(self, directive: syntax.Directive) -> None:
        name, at = directive.relation
        if name not in self.schema:
            raise unknown_relation(name, self.schema, at)
        if directive.action == "input":
            self._check_not_hosted(name, at)
        elif name in self.hosts and not self.hosts[name].rows:
            raise InputError(f"`{name}` is computed on demand and cannot be listed; use it in a rule", at)
        entry = (name, file_format(directive, len(self.schema[name])))
        if entry not in self.files[directive.action]:
            self.files[directive.action].append(entry)


def _inputs(statements: list[syntax.Statement]) -> set[str]:
    directives = (statement for statement in statements if isinstance(statement, syntax.Directive))
    return {directive.relation.text for directive in directives if directive.action == "input"}


def _is_another(host: HostRelation, clauses: list[Clause]) -> bool:
    """Whether undeclared rules for the name of `host` cannot be an attempt to add to it."""
    atoms = (goal for clause in clauses for goal in walk(clause.body) if isinstance(goal, Atom))
    is_read = any(atom.relation == host.name and len(atom.terms) == len(host.columns) for atom in atoms)
    return not is_read and any(clause.head.relation == host.name for clause in clauses)


def _declare_types(statements: list[syntax.Statement], host_types: Mapping[str, str]) -> Types:
    own = [statement for statement in statements if isinstance(statement, syntax.TypeDeclaration)]
    taken = {declaration.name.text for declaration in own}
    hosted = [
        syntax.TypeDeclaration(Name(name, _HOST), (Name(parent, _HOST),), True)
        for name, parent in host_types.items()
        if name not in taken
    ]
    return Types([*hosted, *own])


def _equivalence_rules(declaration: syntax.Declaration) -> list[syntax.Rule]:
    """What `eqrel` means: symmetry and transitivity, from which reflexivity follows."""
    name, at = declaration.name
    if len(declaration.columns) != 2:
        raise InputError(f"the equivalence relation `{name}` must have two columns", at)

    def related(pair: str) -> syntax.Predicate:
        return syntax.Predicate(name, tuple(Name(variable, at) for variable in pair), at)

    return [
        syntax.Rule(related("xy"), related("yx")),
        syntax.Rule(related("xz"), syntax.All((related("xy"), related("yz")))),
    ]
