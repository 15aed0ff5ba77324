"""The order of evaluation: groups of mutually recursive relations, each after those that it reads."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from dfx._errors import InputError
from dfx.datalog._checking.clauses import Clause, Fold, atoms, positive_atoms
from dfx.datalog._checking.grounding import is_counter
from dfx.datalog._checking.relations import Relation
from dfx.datalog._operators import EXISTS
from dfx.graphs import components, shortest_path

Stratum = tuple[str, ...]


def strata_of(relations: Mapping[str, Relation]) -> dict[str, Stratum]:
    """The stratum of each of `relations`, lowest first. Any other relation that they read is taken to be below."""
    graph = {name: [other for other in relation.reads if other in relations] for name, relation in relations.items()}
    strata = [tuple(names) for names, _ in reversed(components(graph, graph.__getitem__))]
    return {name: stratum for stratum in strata for name in stratum}


def is_recursive(clause: Clause, stratum: Collection[str]) -> bool:
    return any(atom.relation in stratum for atom in positive_atoms(clause.body))


def check_stratified(relations: Mapping[str, Relation], strata: Mapping[str, Stratum]) -> None:
    """Refuse what needs a relation to be complete while it is still being computed."""
    for name, relation in relations.items():
        if relation.rounds_of in strata[name]:
            raise InputError(f"`{relation.rounds_of}` cannot depend on its own `debug_delta`", relation.at)
        for clause in relation.clauses:
            for goal in clause.body:
                if is_counter(goal) and is_recursive(clause, strata[name]):
                    raise InputError("`autoinc` cannot stand in a recursive rule", goal.at)
                for atom in atoms([goal]):
                    if strata[atom.relation] is strata[name] and (atom.negated or isinstance(goal, Fold)):
                        what, mark = "negation", "!"
                        if isinstance(goal, Fold) and goal.operator is not EXISTS:
                            what, mark = "aggregate", f"{goal.operator.name} "
                        path = shortest_path(atom.relation, lambda each: relations[each].reads, name.__eq__)
                        cycle = " -> ".join(path or ())
                        raise InputError(f"{what} in a cycle: {name} -> {mark}{cycle}", atom.at)
