"""Chooses how a recursive relation's rows are grouped.

A rule often only passes some columns along, as `reaches(d, q) :- reaches(d, p), edge(p, q)` does with `d`. If those
are the values of the groups, the join takes one turn for each group instead of one for each row. Whether that pays
depends on the data, so it is measured on the latest round's rows.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from dfx.datalog._checking.clauses import Clause, Variable, positive_atoms, variables
from dfx.datalog._checking.relations import Columns
from dfx.datalog._evaluation.groups import Groups, Layout, count_rows, regroup

_LEAST_GAIN = 4  # a change of layout has a cost, and so has sorting rows that are not grouped by their first columns


def passed_columns(clauses: Sequence[Clause], stratum: Collection[str]) -> dict[str, list[Columns]]:
    """For each recursive atom on each relation, the columns that go unread into columns that are passed too."""
    moves = []  # the relation read, that of the head, and where each passed column lands
    for head, body, _ in clauses:
        uses = Counter(variable for goal in (head, *body) for variable in variables(goal))
        for atom in positive_atoms(body):
            if atom.relation in stratum:
                passed = (
                    each for each in enumerate(atom.terms) if isinstance(each[1], Variable) and uses[each[1]] == 2
                )
                moves.append(
                    (
                        atom.relation,
                        head.relation,
                        {number: head.terms.index(term) for number, term in passed if term in head.terms},
                    )
                )
    while True:
        carried = {(source, number) for source, _, landings in moves for number in landings}
        kept = [
            (source, target, {number: landing for number, landing in landings.items() if (target, landing) in carried})
            for source, target, landings in moves
        ]
        if kept == moves:
            return {name: [tuple(landings) for source, _, landings in moves if source == name] for name in stratum}
        moves = kept


def best_layout(current: Layout, delta: Groups, readers: Sequence[Columns]) -> Layout:
    """`readers` has the passed columns of each atom that reads `delta`."""
    rows = count_rows(delta)

    def turns(layout: Layout) -> int:
        groups = len(delta if layout == current else regroup(delta, current, Layout(layout.key, ())))
        return sum(groups if set(layout.value) <= set(passed) else rows for passed in readers)

    others = {Layout.around(passed, current.arity) for passed in readers if passed} - {current}
    costs = [(turns(layout) * _LEAST_GAIN, layout) for layout in others]
    return min(costs)[1] if costs and min(costs)[0] <= turns(current) else current
