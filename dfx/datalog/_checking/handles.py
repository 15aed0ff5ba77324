"""Finds the columns in which a host's objects can stand in for their names.

Naming an object may cost far more than the rules do. Most rules only pass such a symbol on and test it for equality,
for which the object itself serves. Columns and variables that meet in an atom or an equation form a class. A class
holds handles if nothing in it needs a symbol's text: no constant, operator, file, or host's column of plain symbols.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from dfx.datalog._checking.clauses import Atom, Constant, Fold, Goal, Term, Test, walk
from dfx.datalog._checking.program import Program
from dfx.datalog._checking.relations import Relation
from dfx.datalog._types import Handle
from dfx.graphs import reachable

_Node = Term | tuple[str, int]
"""A term, or a relation's column by its number."""


def use_handles(program: Program, handle: Handle) -> None:
    """Give the base `handle` to each column and variable that can have it. The schema still says `symbol`."""
    if program.ordered_symbols is not None:
        return
    relations = program.relations
    neighbours: Mapping[_Node, list[_Node]] = defaultdict(list)
    for one, other in (pair for relation in relations.values() for pair in _links(relation)):
        neighbours[one].append(other)
        neighbours[other].append(one)
    needing_text = [node for relation in relations.values() for node in _needing_text(relation, handle.types)]
    as_text = reachable(needing_text, neighbours.__getitem__)
    given: list[_Node] = [each for name in program.hosts for each in _columns(relations[name]) if each not in as_text]
    program.types.bases[handle.name] = handle
    for node in reachable(given, neighbours.__getitem__):
        if isinstance(node, tuple):
            name, number = node
            columns = list(relations[name].columns)
            columns[number] = columns[number]._replace(base=handle.name)
            relations[name] = relations[name]._replace(columns=tuple(columns))
        else:
            node.base = handle.name


def _links(relation: Relation) -> Iterator[tuple[_Node, _Node]]:
    """The pairs that hold the same cells."""
    if source := relation.origin or relation.rounds_of:
        yield from ((column, (source, column[1])) for column in _columns(relation))
    for goal in _goals(relation):
        if isinstance(goal, Atom):
            yield from (((goal.relation, number), term) for number, term in enumerate(goal.terms))
        elif _tests_identity(goal):
            yield goal.terms[0], goal.terms[1]


def _needing_text(relation: Relation, handle_types: Collection[str]) -> Iterator[_Node]:
    if relation.host:
        types = zip(_columns(relation), relation.host.columns.values(), strict=True)
        yield from (column for column, type in types if type not in handle_types)
    elif relation.facts or relation.inputs:
        yield from _columns(relation)
    yield from ((relation.name, number) for number in relation.lattices)
    for goal in _goals(relation):
        if isinstance(goal, Fold):  # its terms are only the variables that its body shares
            yield from filter(None, (goal.target, goal.initial, goal.result))
        elif isinstance(goal, Atom) or _tests_identity(goal):
            yield from (term for term in goal.terms if isinstance(term, Constant))
        else:
            yield from goal.terms if isinstance(goal, Test) else (*goal.terms, goal.result)


def _columns(relation: Relation) -> list[tuple[str, int]]:
    return [(relation.name, number) for number in range(len(relation.columns))]


def _goals(relation: Relation) -> Iterable[Goal]:
    return (goal for clause in relation.clauses for goal in walk([clause.head, *clause.body]))


def _tests_identity(goal: Goal) -> bool:
    return isinstance(goal, Test) and goal.operator.name in ("=", "!=")
