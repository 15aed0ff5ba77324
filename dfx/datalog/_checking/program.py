"""Statements, resolved and checked."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from dfx._errors import InputError, Location
from dfx.datalog._checking.clauses import Clause, Compute, atoms, walk
from dfx.datalog._checking.declarations import check_one_store_fits, declare_relations
from dfx.datalog._checking.directives import FileFormat, file_format, size_limit
from dfx.datalog._checking.equations import settle_equations
from dfx.datalog._checking.flatten import Flattener
from dfx.datalog._checking.functors import Functors, Implementations
from dfx.datalog._checking.grounding import bind_counters, check_grounded
from dfx.datalog._checking.hosts import HostLinker, host_types
from dfx.datalog._checking.inference import Schema, infer_bases, unknown_relation
from dfx.datalog._checking.inlining import Inliner
from dfx.datalog._checking.lattices import Lattices
from dfx.datalog._checking.relations import Relation
from dfx.datalog._checking.strata import check_stratified, strata_of
from dfx.datalog._checking.subtypes import check_subtypes, narrow_columns
from dfx.datalog._checking.type_declarations import Types
from dfx.datalog._relations import HostRelation, Row
from dfx.datalog._syntax import tree
from dfx.datalog._syntax.tree import is_constant, python_value, shape

_Statement = TypeVar("_Statement")
_Facts = dict[str, list[tuple[Row, Location]]]


class Program:
    """A program that is ready to run: constructing one raises every error that the text alone can show."""

    def __init__(
        self,
        statements: Sequence[tree.Statement],
        hosts: Iterable[HostRelation],
        host_definitions: Mapping[str, str],
        implementations: Implementations,
        lattices: Mapping[str, Any],
        infer: bool,
        word_size: int,
        given: Collection[str],
    ) -> None:
        """The relations in `given` get rows from Python."""

        def every(kind: type[_Statement]) -> list[_Statement]:
            return [statement for statement in statements if isinstance(statement, kind)]

        self.pragmas = dict(every(tree.Pragma))
        own_types = every(tree.TypeDeclaration)
        self.types = Types([*host_types(host_definitions, own_types), *own_types], word_size, lattices)
        functors = Functors(every(tree.FunctorDeclaration), implementations, self.types)
        known_lattices = Lattices(every(tree.LatticeDeclaration), self.types, functors)
        declarations, directives = every(tree.Declaration), every(tree.Directive)
        self.relations = declare_relations(declarations, self.types, known_lattices)
        self.schema: Schema = {name: relation.columns for name, relation in self.relations.items()}
        inline = [each.name.text for each in declarations if "inline" in each.qualifiers]

        facts, rules, samples = _take_facts(every(tree.Rule), set(inline), word_size)
        flattener = Flattener(functors, {name: each.lattices for name, each in self.relations.items() if each.lattices})
        clauses = [clause for rule in rules for clause in flattener.clauses(rule)]
        checked = [*clauses, *(clause for fact in samples for clause in flattener.clauses(fact))]

        heads = [rule.head.relation for rule in (*rules, *samples)]
        filled = {name for name, _ in (*heads, *(each.relation for each in directives if each.action == "input"))}
        filled |= {name for name, relation in self.relations.items() if not relation.is_plain or relation.rounds_of}
        self.hosts = HostLinker(self.schema, self.types, host_definitions).link(hosts, filled, checked, infer)
        for head in heads:
            self.check_can_be_filled(*head)

        inferred = infer_bases(checked, self.schema, self.types, infer)
        narrow_columns(checked, inferred, self.schema, self.types)
        check_subtypes(checked, self.schema, self.types, "legacy" in self.pragmas)

        stored = {*given, *(each.relation.text for each in directives if each.action in ("input", "limitsize"))}
        inliner = Inliner([name for name in inline if self.relations[name].is_plain], stored, self.hosts)
        self._define([settle_equations(clause, self.hosts) for clause in clauses], facts, inliner)
        self.inlined = inliner.definitions.keys()
        """The relations whose rules may stand in the place of their atoms."""
        self.strata = strata_of(self.relations)
        check_stratified(self.relations, self.strata)

        self.outputs: list[tuple[str, FileFormat]] = []
        self.printed_sizes: list[str] = []
        for directive in directives:
            self._direct(directive)

        self.read = {
            atom.relation for head, body, _ in clauses for atom in atoms(body) if atom.relation != head.relation
        }
        """The relations that the rules of another mention."""
        used = {goal.operator.name for each in clauses for goal in walk(each.body) if isinstance(goal, Compute)}
        is_ordered = "ord" in used or "autoinc" in used or any(each.choice_domains for each in declarations)
        self.ordered_symbols = _symbols(every(tree.Rule)) if is_ordered else None
        """The symbols of the text, if the rows depend on the order in which symbols appear."""

    @property
    def wanted(self) -> list[str]:
        """The relations that a run must compute in full."""
        return [*(name for name, _ in self.outputs), *self.printed_sizes]

    def check_can_be_filled(self, name: str, at: Location | None) -> None:
        if name in self.hosts:
            advice = "; choose another name, or hide it with a .decl" if at else ""
            raise InputError(f"`{name}` is built in, so nothing can be added to it{advice}", at)
        if name in self.relations and self.relations[name].is_inlined:
            self.check_can_be_listed(name, at)
        if name in self.relations and self.relations[name].rounds_of:
            raise InputError(f"`{name}` is a `debug_delta`, so nothing can be added to it", at)

    def check_can_be_listed(self, name: str, at: Location | None) -> None:
        if name not in self.schema:
            raise unknown_relation(name, self.schema, at)
        if name in self.hosts and not self.hosts[name].rows:
            raise InputError(f"`{name}` is computed on demand and cannot be listed; use it in a rule", at)
        if self.relations[name].is_inlined:
            raise InputError(f"`{name}` is `inline`, and has no rows of its own, since only its callers ground it", at)

    def _define(self, clauses: list[Clause], facts: _Facts, inliner: Inliner) -> None:
        """Give each relation of the schema its rules, facts and host."""
        by_head = defaultdict(list)
        for clause in inliner.expand(clauses):
            check_grounded(clause, self.hosts)
            by_head[clause.head.relation].append(bind_counters(clause, self.hosts))
        for name, columns in self.schema.items():
            self.relations[name] = self.relations.get(name, Relation(name, columns))._replace(
                clauses=by_head[name],
                facts=facts.get(name, ()),
                host=self.hosts.get(name),
                is_inlined=name in inliner.ungrounded,
            )
            check_one_store_fits(self.relations[name])

    def _direct(self, directive: tree.Directive) -> None:
        name, at = directive.relation
        self.check_can_be_listed(name, at)
        relation = self.relations[name]
        if directive.action == "limitsize":
            self.relations[name] = relation._replace(size_limit=size_limit(directive))
            return
        form = file_format(directive, len(relation.columns))
        if directive.action == "input":
            self.check_can_be_filled(name, at)
            self.relations[name] = relation._replace(inputs=list(dict.fromkeys([*relation.inputs, form])))
        elif directive.action == "printsize":
            if name not in self.printed_sizes:
                self.printed_sizes.append(name)
        elif (name, form) not in self.outputs:
            self.outputs.append((name, form))


def _take_facts(
    rules: list[tree.Rule], inline: set[str], word_size: int
) -> tuple[_Facts, list[tree.Rule], list[tree.Rule]]:
    """The plain facts, the other rules, and one fact of each shape, which is all that needs checking."""
    facts: _Facts = defaultdict(list)
    others, samples = [], dict[Hashable, tree.Rule]()
    for rule in rules:
        (relation, at), arguments, _ = rule.head
        if rule.body is None and relation not in inline and all(map(is_constant, arguments)):
            facts[relation].append((tuple(map(python_value, arguments)), at))
            samples.setdefault((relation, *[shape(argument, word_size) for argument in arguments]), rule)
        else:
            others.append(rule)
    return facts, others, list(samples.values())


def _symbols(rules: list[tree.Rule]) -> list[str]:
    found = []
    waiting: list[object] = [tuple(rules)]
    while waiting:
        if isinstance(node := waiting.pop(), tree.Literal):
            if isinstance(node.value, str):
                found.append(node.value)
        elif isinstance(node, tuple):
            waiting += reversed(node)
    return found
