"""tensor, complex and stablehlo. Their values are immutable, so a slice or a reshape is a new value and no view."""

from __future__ import annotations

from collections.abc import Iterator

from dfx.explorer._flows import Flow, FlowKind
from dfx.explorer._semantics import Dialect, Role, Runs, Semantics, pairs, passes, yields
from dfx.ir import Op


def _while(op: Op) -> Iterator[Flow]:
    condition, body = op.regions[0][0], op.regions[1][0]
    for targets in (condition.arguments, body.arguments, op.results):
        yield from pairs(op, 0, targets)
        yield from pairs(body.ops[-1], 0, targets)


_PER_ELEMENT = Semantics(runs=Runs.PARALLEL)
_BRANCHES = Semantics(yields("stablehlo.return"), Runs.AT_MOST_ONCE)
_WITH_SCALAR_BODY = (
    "stablehlo.all_reduce",
    "stablehlo.map",
    "stablehlo.reduce",
    "stablehlo.reduce_scatter",
    "stablehlo.reduce_window",
    "stablehlo.scatter",
    "stablehlo.select_and_scatter",
    "stablehlo.sort",
)

TENSOR = Dialect(
    "tensor",
    {"tensor.cast": Semantics(passes(FlowKind.CAST, 0)), "tensor.generate": _PER_ELEMENT, "tensor.pad": _PER_ELEMENT},
    others_are_plain=True,
)

STABLEHLO = Dialect(
    "stablehlo",
    {
        **dict.fromkeys(_WITH_SCALAR_BODY, _PER_ELEMENT),
        "stablehlo.while": Semantics(_while, Runs.LOOP),
        "stablehlo.if": _BRANCHES,
        "stablehlo.case": _BRANCHES,
        "stablehlo.optimization_barrier": Semantics(lambda op: pairs(op, 0, op.results, FlowKind.TIE)),
        "stablehlo.custom_call": Semantics(role=Role.INDIRECT),
        "stablehlo.composite": Semantics(role=Role.INDIRECT),
        "stablehlo.tuple": Semantics(role=Role.INDIRECT),
        "stablehlo.get_tuple_element": Semantics(role=Role.INDIRECT),
    },
    others_are_plain=True,
)

DIALECTS = (TENSOR, Dialect("complex", {}, others_are_plain=True), STABLEHLO)
