"""Proof trees, rebuilt when someone asks: evaluation itself records nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count, islice

from dfx._errors import Location
from dfx.datalog._checking.clauses import (
    WILDCARD,
    Atom,
    Clause,
    Constant,
    Fold,
    Goal,
    Term,
    Test,
    Variable,
    variables,
    walk,
)
from dfx.datalog._checking.strata import strata
from dfx.datalog._evaluation.database import Database
from dfx.datalog._evaluation.joins import Search, compile_search
from dfx.datalog._evaluation.stores import Groups, ungroup
from dfx.datalog._syntax.lexer import spell
from dfx.datalog._syntax.tree import Cell, Row

_MAX_INDENT = 32
_CANDIDATES = 1000


class Proof:
    """Why `text` holds: because all its `premises` do. `str()` draws the tree.

    A node for a row has its `relation` and `row`; `location` is the rule or fact that gave it, or None for an input.
    Other nodes (a negation, a comparison, an aggregate, a host's cause) have only text. A row that is used twice is
    one shared node. `premises` is a plain list, which the caller may extend.
    """

    __slots__ = ("location", "premises", "relation", "row", "text")

    def __init__(self, text: str, relation: str | None = None, row: Row = ()) -> None:
        self.text = text
        self.relation = relation
        self.row = row
        self.location: Location | None = None
        self.premises: list[Proof] = []

    def __repr__(self) -> str:
        return f"<Proof of {self.text}>"

    def __str__(self) -> str:
        lines, shown, stack = [], set(), [(self, 0)]
        while stack:
            node, depth = stack.pop()
            indent = "  " * min(depth, _MAX_INDENT) + f"({depth}) " * (depth > _MAX_INDENT)
            if node in shown and node.premises:
                note = "  [proved above]"
            else:
                note = f"  [{node.location}]" if node.location else "  [input]" if node.relation else ""
                stack += [(premise, depth + 1) for premise in reversed(node.premises)]
            shown.add(node)
            lines.append(indent + node.text + note)
        return "\n".join(lines)


def show(relation: str, cells: Sequence[Cell | None]) -> str:
    return f"{relation}({', '.join(WILDCARD if cell is None else spell(cell) for cell in cells)})"


class Prover:
    """Derives each row again from rows that earlier rounds found, so that no proof is circular."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._program = database.program
        self._strata = {name: names for names in strata(self._program.graph, self._program.graph) for name in names}
        self._rounds: dict[str, dict[Row, int]] = {}
        self._searches: dict[int, tuple[Search, list[Variable]]] = {}

    def prove(self, relation: str, row: Row) -> Proof:
        nodes: dict[tuple[str, Row], Proof] = {}
        unproved: list[tuple[str, Proof]] = []

        def node_for(relation: str, row: Row) -> Proof:
            if (relation, row) not in nodes:
                nodes[relation, row] = Proof(show(relation, row), relation, row)
                unproved.append((relation, nodes[relation, row]))
            return nodes[relation, row]

        root = node_for(relation, row)
        while unproved:
            relation, node = unproved.pop()
            if self._round(relation, node.row):
                clause, values = self._derivation(relation, node.row)
                node.location = clause.head.at
                for goal in clause.body:
                    if isinstance(goal, Atom) and not goal.negated:
                        node.premises.append(node_for(goal.relation, _cells(goal.terms, values)))
                    elif text := _condition(goal, values):
                        node.premises.append(Proof(text))
            elif (host := self._program.hosts.get(relation)) and host.causes:
                node.premises += map(Proof, host.causes(node.row))
            else:
                node.location = self._program.facts.get(relation, {}).get(node.row)
        return root

    def _round(self, relation: str, row: Row) -> int:
        """When evaluation found the row, or 0 if it was given."""
        if relation not in self._program.clauses:
            return 0
        if relation not in self._rounds:
            stratum, clock = self._strata[relation], count(1)
            rounds: dict[str, dict[Row, int]] = {name: {} for name in stratum}

            def record(name: str, new: Groups) -> None:
                rounds[name].update(dict.fromkeys(ungroup(new.items(), len(self._program.schema[name])), next(clock)))

            self._database.evaluate(stratum, record)
            self._rounds |= rounds
        return self._rounds[relation].get(row, 0)

    def _derivation(self, relation: str, row: Row) -> tuple[Clause, dict[Variable, Cell]]:
        found = self._round(relation, row)
        for clause in self._program.clauses[relation]:
            stratum = self._strata[relation]
            recursive = [goal for goal in clause.body if isinstance(goal, Atom) and goal.relation in stratum]
            timely = (
                values
                for values in self._bindings(clause, row)
                if all(self._round(atom.relation, _cells(atom.terms, values)) < found for atom in recursive)
            )
            # The least of the first few, since the order of a set of strings differs from run to run.
            if (
                values := min(islice(timely, _CANDIDATES), key=lambda values: list(values.values()), default=None)
            ) is not None:
                return clause, values
        raise AssertionError(f"no rule derives {show(relation, row)}")

    def _bindings(self, clause: Clause, row: Row) -> Iterator[dict[Variable, Cell]]:
        if id(clause) not in self._searches:
            head = clause.head
            given = [Variable("", head.at) for _ in head.terms]
            body = [*(Test("=", pair, head.at) for pair in zip(given, head.terms, strict=True)), *clause.body]
            mentions = (
                variable
                for goal in clause.body
                for variable in variables(goal)
                if variable.name != WILDCARD or (isinstance(goal, Atom) and not goal.negated)
            )
            wanted = list(dict.fromkeys(mentions))
            self._searches[id(clause)] = compile_search(self._database, body, given, wanted), wanted
        search, wanted = self._searches[id(clause)]
        return (dict(zip(wanted, cells, strict=True)) for cells in search(*row))


def _cells(terms: Sequence[Term], values: dict[Variable, Cell]) -> Row:
    return tuple(term.value if isinstance(term, Constant) else values[term] for term in terms)


def _partial(atom: Atom, values: dict[Variable, Cell]) -> str:
    cells = [term.value if isinstance(term, Constant) else values.get(term) for term in atom.terms]
    return "!" * atom.negated + show(atom.relation, cells)


def _condition(goal: Goal, values: dict[Variable, Cell]) -> str | None:
    """A goal other than a positive atom, with its values filled in; None if it says nothing."""
    if isinstance(goal, Atom):
        return _partial(goal, values)
    if isinstance(goal, Fold):
        atoms = ", ".join(_partial(inner, values) for inner in walk(goal.body) if isinstance(inner, Atom))
        return f"{values[goal.result]} = {goal.operator} over {atoms or 'a range'}"
    if not isinstance(goal, Test) or goal.operator == "=":
        return None
    left, right = map(spell, _cells(goal.terms, values))
    return f"{goal.operator}({left}, {right})" if goal.operator[-1].isalpha() else f"{left} {goal.operator} {right}"
