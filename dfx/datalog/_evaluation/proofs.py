"""Proof trees. Each row is derived again from rows that earlier rounds found, so that no proof is circular."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from dfx._errors import DfxError, Location
from dfx.datalog._checking.clauses import (
    Atom,
    Clause,
    Compute,
    Constant,
    Construct,
    Fold,
    Goal,
    Term,
    Test,
    Variable,
    atoms,
    is_equation,
    positive_atoms,
    variables,
    walk,
)
from dfx.datalog._checking.grounding import runnable
from dfx.datalog._checking.relations import Relation
from dfx.datalog._checking.strata import Stratum, is_recursive
from dfx.datalog._evaluation.context import Context
from dfx.datalog._evaluation.database import Database
from dfx.datalog._evaluation.history import Combination, History
from dfx.datalog._evaluation.joins import Search
from dfx.datalog._operators import EQUALS, EXISTS
from dfx.datalog._proof import Proof
from dfx.datalog._relations import Row
from dfx.datalog._syntax.tree import WILDCARD
from dfx.datalog._types import Cell, publish

_Values = dict[Variable, Cell]


class Prover:
    def __init__(self, database: Database) -> None:
        self._database, self._relations, self._runtime = database, database.relations, database.runtime
        self._histories: dict[str, History] = {}
        self._contexts: dict[Stratum, Context] = {}
        self._facts: dict[str, dict[Row, Location]] = {}
        self._searches: dict[int, tuple[Search, list[Variable]]] = {}

    def prove(self, name: str, row: Row) -> Proof:
        nodes: dict[tuple[str, Row], Proof] = {}
        unproved: list[tuple[str, Row, Proof]] = []

        def node_for(name: str, row: Row) -> Proof:
            if (name, row) not in nodes:
                relation = self._relations[self._relations[name].origin or name]
                bases = self._runtime.column_types(relation)
                cells = ", ".join(base.spell(cell) for base, cell in zip(bases, row, strict=True))
                nodes[name, row] = Proof(f"{relation.name}({cells})", relation.name, publish(bases, row))
                unproved.append((name, row, nodes[name, row]))
            return nodes[name, row]

        root = node_for(name, row)
        while unproved:
            name, row, node = unproved.pop()
            if name in self._database.demand.factored:
                name, _ = self._database.matching(str(node.relation), dict(enumerate(row)), for_proof=True)
            self._justify(self._relations[name], row, node, node_for)
        return root

    def _justify(self, relation: Relation, row: Row, node: Proof, node_for: Callable[[str, Row], Proof]) -> None:
        if relation.host:
            values = tuple(
                base.export(cell) for base, cell in zip(self._runtime.column_types(relation), row, strict=True)
            )
            node.premises += map(Proof, relation.host.causes(values) if relation.host.causes else ())
            return
        history = self._history(relation)
        source = Combination("round", [row[:-1]]) if relation.rounds_of else history.source(row) if history else 0
        if isinstance(source, Combination):
            node.location, node._how = relation.at, source.how
            node.premises += (node_for(relation.rounds_of or relation.name, part) for part in source.rows)
        elif row in (facts := self._facts_of(relation)) or row in self._database.given(relation.name).inputs:
            node.location = facts.get(row)
        else:
            clause, solution = self._derivation(relation, row, int(source), node.text)
            node.location = clause.head.at
            for goal in clause.body:
                if isinstance(goal, Atom) and not goal.negated:
                    if self._relations[goal.relation].origin != "":
                        node.premises.append(node_for(goal.relation, _cells(goal.terms, solution)))
                elif text := self._condition(goal, solution):
                    node.premises.append(Proof(text))

    def _facts_of(self, relation: Relation) -> dict[Row, Location]:
        """Where the text first gives each row."""
        if relation.name not in self._facts:
            rows = self._runtime.accept(relation, (row for row, _ in relation.facts))
            places = [(row, at) for row, (_, at) in zip(rows, relation.facts, strict=True)]
            self._facts[relation.name] = dict(reversed(places))
        return self._facts[relation.name]

    def _history(self, relation: Relation) -> History | None:
        """None if the order in which the rows were found does not matter."""
        stratum, context = self._database.strata[relation.name], self._database.context
        if relation.name not in self._histories:
            if (
                relation.is_plain
                and len(stratum) == 1
                and not any(is_recursive(each, stratum) for each in relation.clauses)
            ):
                return None
            self._histories |= self._database.replay(relation.name)
            stores = {name: self._histories[name].ever_held(context.stores[name]) for name in stratum}
            self._contexts[stratum] = context.with_stores(stores)
        return self._histories[relation.name]

    def _derivation(self, relation: Relation, row: Row, round: int, text: str) -> tuple[Clause, _Values]:
        stratum = self._database.strata[relation.name]
        try:
            for clause in (clause for clause in relation.clauses if not clause.is_subsumption):
                recursive = [atom for atom in positive_atoms(clause.body) if atom.relation in stratum]
                self._runtime.engine.struct.round = round if recursive else 0
                for values in self._solutions(clause, stratum, row):
                    rounds = (self._histories[each.relation].since(_cells(each.terms, values)) for each in recursive)
                    if all(since < round for since in rounds):
                        return clause, values
        finally:
            self._runtime.engine.struct.round = 0
        raise DfxError(f"{text} cannot be derived a second time; a functor must always give the same result")

    def _solutions(self, clause: Clause, stratum: Stratum, row: Row) -> Iterator[_Values]:
        """The ways in which `clause` derives `row`, least first."""
        if id(clause) not in self._searches:
            head, context = clause.head, self._contexts.get(stratum, self._database.context)
            given = [Variable("", head.at, term.base) for term in head.terms]
            body = [*(Test(EQUALS, pair, head.at) for pair in zip(given, head.terms, strict=True)), *clause.body]
            runnable(clause.body, bound := set[Variable](), context.hosts)
            wanted = list(dict.fromkeys(each for goal in clause.body for each in variables(goal) if each in bound))
            self._searches[id(clause)] = Search(context, body, given, wanted), wanted
        search, wanted = self._searches[id(clause)]
        return (dict(zip(wanted, cells, strict=True)) for cells in search.run(row).sorted_rows())

    def _condition(self, goal: Goal, values: _Values) -> str | None:
        """A goal other than a positive atom, with its values filled in; None if it says nothing."""

        patterns = {each.result: each for each in walk([goal]) if isinstance(each, Construct)}

        def spell(term: Term) -> str:
            if isinstance(term, Variable) and term not in values and (pattern := patterns.get(term)):
                branch = pattern.branch.text
                return call(f"${branch}", pattern.terms) if branch else f"[{', '.join(map(spell, pattern.terms))}]"
            is_known = isinstance(term, Constant) or term in values
            return self._runtime.bases[term.base].spell(*_cells([term], values)) if is_known else WILDCARD

        def call(name: str, terms: Sequence[Term]) -> str:
            return f"{name}({', '.join(map(spell, terms))})"

        def show(atom: Atom) -> str:
            text = call(self._relations[atom.relation].origin or atom.relation, atom.terms)
            return f"!{text}" if atom.negated else text

        if isinstance(goal, Atom):
            return show(goal)
        if isinstance(goal, Fold):
            read = ", ".join(map(show, atoms(goal.body)))
            if goal.operator is EXISTS:
                return f"no match in {read}" if read else None
            return f"{spell(goal.result)} = {goal.operator.name} over {read or 'a range'}"
        if isinstance(goal, Compute) and goal.operator.name.startswith("@"):
            return f"{spell(goal.result)} = {call(goal.operator.name, goal.terms)}"
        if not isinstance(goal, Test) or is_equation(goal):
            return None
        name = goal.operator.name
        return call(name, goal.terms) if name[-1].isalpha() else f" {name} ".join(map(spell, goal.terms))


def _cells(terms: Sequence[Term], values: _Values) -> Row:
    return tuple(term.value if isinstance(term, Constant) else values[term] for term in terms)
