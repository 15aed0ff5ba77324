"""Relations with choice domains: a row is kept only if no other agrees with it on one of them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from dfx.datalog._checking.clauses import Atom, Clause, Variable
from dfx.datalog._checking.relations import Columns, Relation
from dfx.datalog._core.engine import Function, address, sizes
from dfx.datalog._core.tables import Table
from dfx.datalog._evaluation.runtime import Runtime
from dfx.datalog._evaluation.stores import Given, Store
from dfx.datalog._syntax.tree import WILDCARD

MOST_CANDIDATES = 1 << 20  # with more than this in one round, those that have lost already are dropped


class ChoiceStore(Store):
    """Each rule's rows wait for the end of the round. Then an earlier rule chooses first, and its least row first."""

    def __init__(self, runtime: Runtime, relation: Relation) -> None:
        super().__init__(runtime, runtime.column_types(relation))
        self._domains = relation.choice_domains
        self._candidates: dict[int, tuple[Store, Function]] = {}

    def load(self, given: Given) -> None:
        self.table.insert_all(given.inputs.table)  # Soufflé does not choose among inputs
        choose(self.table, self._domains, given.facts, in_order=False)

    def target(self, clause: Clause) -> Table:
        """The rules rank in the order in which they first ask for this."""
        if id(clause) not in self._candidates:
            candidates = Store(self.runtime, self.bases)
            prune = Function(self.runtime.engine, partial(_prune, candidates, self._domains))
            if len(self._domains) == 1:  # with more, a row that beats another on one domain may itself lose on the next
                candidates.table.struct.limit, candidates.table.struct.on_limit = MOST_CANDIDATES, prune.number
            self._candidates[id(clause)] = candidates, prune
        return self._candidates[id(clause)][0].table

    def choose(self) -> None:
        for candidates, _ in self._candidates.values():
            if candidates.size:
                choose(self.table, self._domains, candidates, in_order=True)
                candidates.table.clear()

    def finish(self) -> None:
        super().finish()
        self._candidates.clear()


def with_choice_tests(clause: Clause, domains: Sequence[Columns]) -> Clause:
    """`clause`, but without the rows that would lose to one of an earlier round."""
    head = clause.head
    tests = (
        Atom(
            head.relation,
            tuple(term if n in domain else Variable(WILDCARD, term.at, term.base) for n, term in enumerate(head.terms)),
            True,
            head.at,
        )
        for domain in domains
    )
    return clause if clause.is_subsumption else clause._replace(body=(*clause.body, *tests))


def choose(table: Table, domains: Sequence[Columns], candidates: Store, *, in_order: bool) -> None:
    """Add each candidate to `table`, unless a row there agrees with it on one of the `domains`."""
    indexes = sizes(map(table.index, domains))
    order = candidates.order(as_found=True) if in_order and candidates.size > 1 else None
    arguments = address(indexes), len(indexes), candidates.table.address, order and address(order)
    table.engine.call("dfx_choose", table.address, *arguments)


def _prune(candidates: Store, domains: Sequence[Columns], request: Any) -> None:
    table = candidates.table
    choose(chosen := Table(table.engine, table.arity), domains, candidates, in_order=True)
    table.clear()
    table.struct.limit = 2 * len(chosen) + MOST_CANDIDATES
    table.insert_all(chosen)
