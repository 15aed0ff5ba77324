"""The pointers that the program promises to be distinct: `noalias` arguments, and the results of certain ops."""

from __future__ import annotations

from analyses.alias._sources import VIEWS, Sources
from analyses.alias._views import view_of
from dfx import Facts
from dfx.dialects import Collapse, Slice, Whole
from dfx.graphs import reachable
from dfx.ir import Op, Value


def is_noalias(parameter: Value) -> bool:
    """While its function runs, what is written through it is reached through no pointer that is not derived from it."""
    attributes = parameter.home.attribute("arg_attrs", ())
    return parameter.index < len(attributes) and "llvm.noalias" in attributes[parameter.index]


def separator_of(facts: Facts, parameter: Value) -> Op | None:
    """The op that promises distinct results, if all accesses to `parameter` go through it."""
    user = parameter.uses[0][0] if len(parameter.uses) == 1 else None
    return user if user and facts.explorer.row(user).has_distinct_results else None


def separator_between(facts: Facts, a: Value, b: Value) -> Op | None:
    """An op with distinct results, of which `a` lies within one and `b` within another."""
    within = facts.shared(_within_distinct_results)
    others = within.get(b, {})
    return next((op for op, number in within.get(a, {}).items() if others.get(op, number) != number), None)


def _within_distinct_results(facts: Facts) -> dict[Value, dict[Op, int]]:
    """For each value, the ops with distinct results that it is a part of one of, with the number of that result."""
    explorer, sources = facts.explorer, facts.shared(Sources)

    def parts(value: Value) -> list[Value]:
        views = (flow.target for flow in explorer.flows_from(value) if flow.kind in VIEWS)
        return [
            view
            for view in views
            if isinstance(view, Value)
            and len(sources.of(view)[0]) == 1
            and isinstance(view_of(explorer, view), Whole | Slice | Collapse)
        ]

    within: dict[Value, dict[Op, int]] = {}
    for op in explorer.ops_where(lambda row: row.has_distinct_results):
        for result in op.results:
            for part in reachable([result], parts):
                within.setdefault(part, {})[op] = result.index
    return within
