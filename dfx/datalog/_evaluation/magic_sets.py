"""Rewrites a stratum so that it computes only the rows of one relation that have certain values in certain columns.

This is the magic-set transformation (Bancilhon, Maier, Sagiv and Ullman, 1986): a copy of each relation is guarded by
the set of keys that are demanded of it. Two kinds of recursion would still be quadratic, and are rewritten first or
instead: transitivity, and a recursion that passes the other columns along (Naughton et al., 1989).

Demand passes only through atoms and comparisons, so it invents no values and cannot fail.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from dfx.datalog._checking.clauses import (
    Atom,
    Clause,
    Constant,
    Goal,
    Term,
    Variable,
    is_wildcard,
    matched_variables,
    positive_atoms,
    variables,
    without_plans,
)
from dfx.datalog._checking.grounding import Hosts, can_run, known_columns, runnable
from dfx.datalog._checking.relations import Columns, Relation
from dfx.datalog._checking.strata import is_recursive
from dfx.datalog._evaluation.planner import safe_tests
from dfx.datalog._syntax.tree import WILDCARD


class Rewriter:
    """`keys` is the relation that holds the demanded values. Its name also marks the relations that are `added`."""

    def __init__(self, stratum: Mapping[str, Relation], keys: str, hosts: Hosts) -> None:
        self._stratum, self._keys, self._hosts = stratum, keys, hosts
        self.added: dict[str, Relation] = {}

    def magic_sets(self, name: str, columns: Columns) -> str | None:
        """The name of the part of `name` that has the keys in `columns`, or None if they narrow nothing."""
        seed = _fresh_terms(self._stratum[name], columns)
        demands = {(name, columns): [Clause(_atom(self._magic(name, columns), seed), (_atom(self._keys, seed),))]}
        has_lattices = any(relation.lattices for relation in self._stratum.values())
        waiting = [(name, columns)]
        while waiting:
            wanted = waiting.pop()
            clauses = []
            for clause in self._linear_clauses(*wanted):
                if not (guarded := self._guarded(clause, wanted[1])):
                    return None
                clauses.append(guarded[0])
                for asked, rule in guarded[1]:
                    # A lattice's rows can depend on the order of the rounds, which must therefore stay as it is.
                    if has_lattices or len(demands) > 2 * len(self._stratum) + 2:
                        return None
                    if asked not in demands:
                        waiting.append(asked)
                    demands.setdefault(asked, []).append(rule)
            self._add_part(self._part(*wanted), self._stratum[wanted[0]], clauses)
        for (relation, bound), rules in demands.items():
            self._add_helper(self._magic(relation, bound), self._stratum[relation], bound, rules)
        return self._part(name, columns)

    def factored(self, name: str, columns: Columns) -> str | None:
        """The same, for a relation with no given rows whose recursion only passes the other columns along.

        It walks back from each key, and takes the rows that the other rules give for wherever that leads. No row in
        between is computed.
        """
        relation, walked = self._stratum[name], self._magic(name, columns)
        if len(self._stratum) > 1 or len(columns) == len(relation.columns) or relation.lattices:
            return None
        key = _fresh_terms(relation, columns)
        steps, clauses = [], []
        for clause in relation.clauses:
            head, body, _ = clause
            here = _atom(walked, (*key, *_at(head, columns)))
            if is_recursive(clause, [name]):
                if not (step := self._step(clause, columns)):
                    return None
                steps.append(Clause(_atom(walked, (*key, *_at(step[0], columns))), (here, *step[1])))
                if here.terms == steps[-1].head.terms:
                    return None
            elif any(map(is_wildcard, self._guard_terms(clause, columns))):
                return None
            else:
                terms = [
                    key[columns.index(number)] if number in columns else term for number, term in enumerate(head.terms)
                ]
                clauses.append(Clause(head._replace(terms=tuple(terms)), (here, *body)))
        if not steps:
            return None
        start = Clause(_atom(walked, key * 2), (_atom(self._keys, key),))
        self._add_helper(walked, relation, columns * 2, [start, *steps])
        self._add_part(self._part(name, columns), relation, clauses)
        return self._part(name, columns)

    def _step(self, clause: Clause, columns: Columns) -> tuple[Atom, list[Goal]] | None:
        """The one recursive atom and the rest of the body, if that rest leads from the head's key to the atom's."""
        head, body, _ = clause
        atom, *others = (each for each in positive_atoms(body) if each.relation == head.relation)
        rest = [goal for goal in body if goal is not atom]
        uses = Counter[Term](variable for goal in (head, *body) for variable in variables(goal))
        passed = (number for number in range(len(head.terms)) if number not in columns)
        if others or not all(
            head.terms[number] is atom.terms[number] and uses[atom.terms[number]] == 2 for number in passed
        ):
            return None
        bound = {term for term in _at(head, columns) if isinstance(term, Variable)}
        safe = [*(goal for goal in rest if isinstance(goal, Atom)), *safe_tests(rest)]
        leads = len(runnable(safe, bound, self._hosts)) == len(rest) and known_columns(atom, bound) >= set(columns)
        return (atom, rest) if leads else None

    def _linear_clauses(self, name: str, columns: Columns) -> Sequence[Clause]:
        """If the only recursion is `r(x, z) :- r(x, y), r(y, z)`, one of its atoms need only read the other rules."""
        relation = self._stratum[name]
        recursive = [clause for clause in relation.clauses if is_recursive(clause, self._stratum)]
        if len(recursive) != 1 or relation.lattices or not (chain := _transitive(recursive[0])):
            return relation.clauses
        others = [clause for clause in relation.clauses if clause is not recursive[0]]
        self._add_part(base := f"{name} base {self._keys}", relation, others)
        edge = chain[0 in columns]
        body = tuple(edge._replace(relation=base) if goal is edge else goal for goal in recursive[0].body)
        return [*others, recursive[0]._replace(body=body)]

    def _guarded(
        self, clause: Clause, columns: Columns
    ) -> tuple[Clause, list[tuple[tuple[str, Columns], Clause]]] | None:
        """`clause` for the demanded keys only, and the rules for what it demands in turn."""
        guard = _atom(self._magic(clause.head.relation, columns), self._guard_terms(clause, columns))
        bound = {variable for variable in variables(guard) if not is_wildcard(variable)}
        keys, waiting = set(bound), positive_atoms(clause.body)
        before: list[Goal] = [guard]
        renamed, demands = {}, []
        while own := [atom for atom in waiting if atom.relation in self._stratum]:
            tests = runnable(safe_tests(clause.body), bound, self._hosts)
            lower = (
                each for each in waiting if each.relation not in self._stratum and can_run(each, bound, self._hosts)
            )
            choices = (
                *(atom for atom in own if keys and keys <= set(atom.terms)),
                *(atom for atom in lower if not bound.isdisjoint(atom.terms)),
                *(atom for atom in own if self._key_columns(atom, bound)),
            )
            if not choices:
                return None
            atom = choices[0]
            waiting = [each for each in waiting if each is not atom]
            if atom.relation in self._stratum:
                if not (asked := self._key_columns(atom, bound)):
                    return None
                head = _atom(self._magic(atom.relation, asked), _at(atom, asked))
                if head[:2] != guard[:2]:
                    demands.append(((atom.relation, asked), Clause(head, (*before, *tests))))
                renamed[id(atom)] = atom = atom._replace(relation=self._part(atom.relation, asked))
            before.append(atom)
            bound.update(variables(atom))
        return clause._replace(body=(guard, *(renamed.get(id(goal), goal) for goal in clause.body))), demands

    def _key_columns(self, atom: Atom, bound: set[Variable]) -> Columns:
        return tuple(sorted(known_columns(atom, bound) - self._stratum[atom.relation].lattices.keys()))

    def _guard_terms(self, clause: Clause, columns: Columns) -> tuple[Term, ...]:
        """The head's terms, but no computed one: knowing it early could run an operation before its guard."""
        matched = matched_variables(clause.body)
        return tuple(
            term if isinstance(term, Constant) or term in matched else Variable(WILDCARD, term.at, term.base)
            for term in _at(clause.head, columns)
        )

    def _part(self, name: str, columns: Columns) -> str:
        return f"{name} by {columns} {self._keys}"

    def _magic(self, name: str, columns: Columns) -> str:
        return f"demand for {self._part(name, columns)}"

    def _add_part(self, name: str, whole: Relation, clauses: Iterable[Clause]) -> None:
        clauses = [Clause(head._replace(relation=name), without_plans(body)) for head, body, _ in clauses]
        self.added[name] = whole._replace(name=name, clauses=clauses, origin=whole.name)

    def _add_helper(self, name: str, about: Relation, columns: Columns, clauses: list[Clause]) -> None:
        clauses = [Clause(head, without_plans(body)) for head, body, _ in clauses]
        self.added[name] = Relation(
            name, tuple(about.columns[number] for number in columns), clauses=clauses, origin=""
        )


def _transitive(clause: Clause) -> tuple[Atom, Atom] | None:
    """The atoms `r(x, y)` and `r(y, z)`, if the clause is `r(x, z) :- r(x, y), r(y, z)`."""
    head, body = clause.head, positive_atoms(clause.body)
    if len(head.terms) == len(body) == len(clause.body) == 2 and all(atom.relation == head.relation for atom in body):
        for first, second in (body, body[::-1]):
            is_chain = (first.terms[0], second.terms[1]) == head.terms and first.terms[1] is second.terms[0]
            if is_chain and len(matched_variables(body)) == 3:
                return first, second
    return None


def _at(atom: Atom, columns: Columns) -> tuple[Term, ...]:
    return tuple(atom.terms[number] for number in columns)


def _atom(relation: str, terms: tuple[Term, ...]) -> Atom:
    return Atom(relation, terms, False, terms[0].at)


def _fresh_terms(relation: Relation, columns: Columns) -> tuple[Term, ...]:
    at = relation.clauses[0].head.at
    return tuple(Variable("", at, relation.columns[number].base) for number in columns)
