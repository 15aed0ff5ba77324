"""Decides how much of each relation a rule needs.

A rule reads no further once one of its relations is empty. If the rest of the rule leaves few keys for an atom on a
recursive relation, only the rows with those keys are computed. That is a gamble, since a key can lead to the whole
relation. So it gets an allowance of rows in proportion to the input, and if that runs out, the whole is computed.
If the whole turns out to be huge, the part is tried again with no allowance.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence

from dfx.datalog._checking.clauses import (
    Atom,
    Body,
    Compute,
    Constant,
    Fold,
    Goal,
    Term,
    Variable,
    atoms,
    connected,
    is_equation,
    positive_atoms,
    variables,
    walk,
)
from dfx.datalog._checking.grounding import known_columns, runnable
from dfx.datalog._checking.relations import Columns, Relation
from dfx.datalog._checking.strata import Stratum, is_recursive, strata_of
from dfx.datalog._evaluation.context import Context
from dfx.datalog._evaluation.joins import Search
from dfx.datalog._evaluation.limits import LimitError
from dfx.datalog._evaluation.planner import safe_tests
from dfx.datalog._evaluation.stores import Store
from dfx.datalog._operators import AUTOINC, ROUND
from dfx.graphs import components, reachable

FEW_KEYS = 16
INPUT_PER_KEY = 64  # with more rows of input than this for each key, the keys are few too
ROWS_PER_INPUT = 4
LEAST_ALLOWANCE = 10_000
WHOLE_ALLOWANCE = 5_000_000
_MAX_PARTS = 8  # of one stratum
_MAX_DEPTH = 16

Needs = Generator[str, None, None]
"""Yields relations, and goes on once each has been computed."""


class Demand:
    def __init__(
        self,
        context: Context,
        relations: dict[str, Relation],
        strata: dict[str, Stratum],
        compute: Callable[[str], None],
        count_given: Callable[[str], int],
    ) -> None:
        """The relations that it adds go into `relations` and `strata`, and `compute` computes one."""
        self._context, self._relations, self._strata, self._compute = context, relations, strata, compute
        self._count_given = count_given
        self._allowances: dict[str, int | None] = {}  # of the added relations
        self.factored: set[str] = set()
        """The added relations whose rules are not those of their origin."""
        self._candidates: set[str] = set()  # the relations of which a part may be computed
        self._recursions: set[str] = set()  # those that may be far larger than their input
        self._reads = {name: list(relation.reads) for name, relation in relations.items()}
        for stratum in dict.fromkeys(strata.values()):
            self._classify(stratum)
        self._parts: dict[Stratum, int] = {}
        self._has_limits, self._has_given_up, self._depth = True, False, 0

    def expect(self, names: Sequence[str]) -> None:
        """Rule out parts of `names`, which are needed whole, and of what their rules read without a key."""
        for name in names:
            self._candidates.difference_update(self._strata[name])
        if not self._candidates:
            return
        for stratum, _ in components(names, self.unknown_reads):
            for head, body, _ in (clause for name in stratum for clause in self._relations[name].clauses):
                sources = [goal for goal in walk(body) if not (isinstance(goal, Atom) and goal.relation in stratum)]
                if head.relation in self._candidates:
                    sources.append(head)
                uses = Counter[Term](variable for goal in sources for variable in set(variables(goal)))
                for atom in atoms(body):
                    has_key = any(isinstance(term, Constant) or uses[term] > 1 for term in atom.terms)
                    if not has_key and atom.relation not in stratum:
                        self._candidates.difference_update(self._strata[atom.relation])

    def unknown_reads(self, name: str) -> Iterable[str]:
        """What must be read to compute `name`, which is nothing if it has been."""
        return () if name in self._context.stores else self._reads.get(name, ())

    def allowance(self, name: str) -> int | None:
        """How many rows a relation may have before another way to the answer is tried, if there is one."""
        if self._has_limits and self._has_given_up and name in self._recursions and name in self._candidates:
            return WHOLE_ALLOWANCE
        return self._allowances.get(name)

    def lift_limits(self) -> bool:
        """A whole relation was too large. Is there a part that was given up, and is now worth any effort?"""
        worth_it, self._has_limits = self._has_limits and self._has_given_up, False
        return worth_it

    def prepare(self, relation: Relation) -> Generator[str, None, Relation]:
        """`relation` without the clauses that cannot hold, and with atoms that read only the parts that they need."""
        clauses = []
        for clause in relation.clauses:
            if (body := (yield from self._body(clause.body, [], self._strata[relation.name]))) is not None:
                clauses.append(clause._replace(body=body))
        return relation._replace(clauses=clauses)

    def part_with(self, name: str, known: dict[int, object], *, for_proof: bool = False) -> str:
        """A computed relation with the rows of `name` that have the `known` cells; for a proof, by the same rules."""
        columns = self._key_columns(name, set(known))
        if columns and self._spares_recursion(name):
            for source in self._sources(name):
                self._compute(source)
            runtime = self._context.runtime
            bases = runtime.column_types(self._relations[name])
            key = Store(runtime, [bases[number] for number in columns], [tuple(known[number] for number in columns)])
            name = self._part(name, columns, key, for_proof) or name
        self._compute(name)
        return name

    def _classify(self, stratum: Stratum) -> None:
        """A stratum is a candidate if a part of it can be computed alone, and it is or reads a large recursion."""
        relations = [self._relations[name] for name in stratum]
        clauses = [clause for relation in relations for clause in relation.clauses]
        depends_on_others = (each.is_equivalence or each.choice_domains or each.has_subsumptions for each in relations)
        operators = [goal.operator for clause in clauses for goal in clause.body if isinstance(goal, Compute)]
        counts = AUTOINC in operators or ROUND in operators or any(each.size_limit is not None for each in relations)
        if counts or any(depends_on_others):
            return
        has_pairs = any(len(relation.columns) > 1 for relation in relations)
        if has_pairs and any(is_recursive(clause, stratum) for clause in clauses):
            self._recursions.update(stratum)
            self._candidates.update(stratum)
        elif clauses and any(not self._candidates.isdisjoint(self._reads[name]) for name in stratum):
            self._candidates.update(stratum)

    def _is_candidate(self, name: str) -> bool:
        return name in self._candidates and name not in self._context.stores and self._depth < _MAX_DEPTH

    def _spares_recursion(self, name: str) -> bool:
        """Whether `name` is a candidate that still depends on a recursion that has not been computed."""
        if not self._is_candidate(name):
            return False
        below = reachable([name], lambda each: filter(self._is_candidate, self._reads[each]))
        if self._recursions.isdisjoint(below):
            self._candidates.difference_update(below)
        return name in self._candidates

    def _body(self, body: Body, known: list[Goal], stratum: Stratum | None) -> Generator[str, None, Body | None]:
        """None if the body of a clause has no solution. That of an aggregate has no `stratum`, and is never dropped."""
        stores, lookups = self._context.stores, self._context.lookups
        known = [*known, *safe_tests(body)]
        waiting = [
            atom
            for atom in positive_atoms(body)
            if atom.relation not in lookups and atom.relation not in (stratum or ())
        ]
        changed: dict[int, Goal] = {}

        def urgency(atom: Atom) -> tuple[bool, ...]:
            """First what costs least to find empty. Last the candidates, so that the others can give them keys."""
            if not self._is_candidate(atom.relation):
                return False, atom.relation not in stores, atom.relation in self._context.hosts
            runnable(known, bound := set[Variable](), self._context.hosts)
            return True, not known_columns(atom, bound)

        while waiting:
            atom = waiting.pop(min(range(len(waiting)), key=lambda number: urgency(waiting[number])))
            changed[id(atom)] = narrowed = yield from self._narrowed(atom, known)
            if stratum and not stores[narrowed.relation].size:
                return None
            known.append(narrowed)
        for goal in body:
            if isinstance(goal, Atom) and goal.negated and goal.relation not in lookups:
                changed[id(goal)] = yield from self._narrowed(goal, known)
            elif isinstance(goal, Fold):
                changed[id(goal)] = goal._replace(body=(yield from self._body(goal.body, known, None)) or ())
        return tuple(changed.get(id(goal), goal) for goal in body)

    def _narrowed(self, atom: Atom, known: list[Goal]) -> Generator[str, None, Atom]:
        name = atom.relation
        for goals, columns in self._bindings(atom, known) if self._spares_recursion(name) else ():
            yield from self._sources(name)
            few = max(FEW_KEYS, self._input_size(name) // INPUT_PER_KEY)
            search = Search(self._context, goals, [], [atom.terms[number] for number in columns])
            if (keys := search.run(enough=few + 1 if self._has_limits else 0)).size <= few or not self._has_limits:
                if part := self._part(name, columns, keys, False):
                    return atom._replace(relation=part)
                break
            self._has_given_up = True
        yield name
        return atom

    def _bindings(self, atom: Atom, known: list[Goal]) -> list[tuple[list[Goal], Columns]]:
        """Each group of `known` goals that gives values to some columns of `atom`, those that give most first."""
        ways = []
        comparisons = [goal for goal in known if not (isinstance(goal, Atom) or is_equation(goal))]
        for group in [[], *connected(goal for goal in known if isinstance(goal, Atom) or is_equation(goal))]:
            goals = runnable([*group, *comparisons], bound := set[Variable](), self._context.hosts)
            columns = self._key_columns(atom.relation, known_columns(atom, bound))
            if columns and not (group and bound.isdisjoint(atom.terms)):
                ways.append((goals, columns))
        return sorted(ways, key=lambda way: -len(way[1]))

    def _key_columns(self, name: str, known: set[int]) -> Columns:
        """With a lattice, only those that no recursive rule changes, so that each key goes through the same rounds."""
        relation = self._relations[name]
        for head, body, _ in relation.clauses if relation.lattices else ():
            for atom in (atom for atom in positive_atoms(body) if atom.relation == name):
                known = {number for number in known if atom.terms[number] is head.terms[number]}
        return tuple(sorted(known - relation.lattices.keys()))

    def _sources(self, name: str) -> Iterator[str]:
        """What `name` is computed from, other than by way of candidates."""

        def reads(each: str) -> Sequence[str]:
            return self._reads[each] if each == name or self._is_candidate(each) else ()

        below = reversed(reachable([name], reads))
        return (
            each
            for each in below
            if each != name and not self._is_candidate(each) and each not in self._context.lookups
        )

    def _input_size(self, name: str) -> int:
        return sum(len(self._context.stores[source].table) for source in self._sources(name)) + self._count_given(name)

    def _part(self, name: str, columns: Columns, keys: Store, for_proof: bool) -> str | None:
        """Compute the rows of `name` that have `keys` in `columns`, as a new relation, unless that does not pay."""
        from dfx.datalog._evaluation.magic_sets import Rewriter

        stratum, allowance = self._strata[name], None
        if self._has_limits and not for_proof:
            self._parts[stratum] = self._parts.get(stratum, 0) + 1
            if self._parts[stratum] > _MAX_PARTS:
                self._has_given_up = True
                return None
            allowance = max(LEAST_ALLOWANCE, ROWS_PER_INPUT * self._input_size(name))
        seed = f"#{len(self._relations)}"
        rewriter = Rewriter({each: self._relations[each] for each in stratum}, seed, self._context.hosts)
        if not (for_proof or self._count_given(name)) and (part := rewriter.factored(name, columns)):
            self.factored.add(part)
        elif not (part := rewriter.magic_sets(name, columns)):
            return None
        rewriter.added[seed] = Relation(seed, (), origin="")
        self._context.stores[seed] = keys
        self._relations |= rewriter.added
        self._strata |= strata_of(rewriter.added)
        self._allowances |= dict.fromkeys(rewriter.added, allowance)
        self._depth += 1
        try:
            self._compute(part)
        except LimitError:
            self._parts[stratum], self._has_given_up = _MAX_PARTS, True
            return None
        finally:
            self._depth -= 1
        return part
