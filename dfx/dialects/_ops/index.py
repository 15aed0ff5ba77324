"""The index dialect. IREE's MLIR does not load it, so its ops are read in generic form and are not verified."""

from __future__ import annotations

import re
from collections.abc import Callable

from dfx.dialects._effects import UNDEFINED, division
from dfx.dialects._expressions import PREDICATES, Apply, Expression
from dfx.dialects._row import PURE, Row, table
from dfx.ir import Op, Value

# With an `i` added, each is the name of a function in an expression.
_TOTAL = ("add", "sub", "mul", "and", "or", "xor", "shl", "shrs", "shru", "mins", "minu", "maxs", "maxu")
_DIVISIONS = ("divs", "divu", "rems", "remu", "ceildivs", "ceildivu", "floordivs")


def _is_well_formed(op: Op, operands: int) -> bool:
    types = {each.type for each in op.operands}
    are_integers = all(re.fullmatch(r"index|[su]?i\d+", each.type.text) for each in (*op.operands, *op.results))
    return are_integers and (len(op.operands), len(op.results)) == (operands, 1) and len(types) == 1


def _computes(function: str, operands: int = 2) -> Callable[[Op], dict[Value, Expression]]:
    def computes(op: Op) -> dict[Value, Expression]:
        keeps_type = _is_well_formed(op, operands) and (operands == 1 or op.result.type is op.operand(0).type)
        return {op.result: Apply(function, *op.operands)} if keeps_type else {}

    return computes


def _comparison(op: Op) -> dict[Value, Expression]:
    predicate = next((word for word in re.findall(r"\w+", str(op.attribute("pred"))) if word in PREDICATES), None)
    is_known = _is_well_formed(op, 2) and op.result.type.text == "i1"
    return {op.result: Apply(predicate, *op.operands)} if predicate and is_known else {}


def _division(name: str) -> tuple[str, Row]:
    hazards = division(signed=name.endswith("s"))
    return name, Row(
        computes=_computes(f"{name}i"), effects=lambda op: hazards(op) if _is_well_formed(op, 2) else UNDEFINED
    )


TABLE = table(
    "index",
    ("constant bool.constant", Row(constant="value", effects=())),
    *((name, Row(computes=_computes(f"{name}i"), effects=())) for name in _TOTAL),
    *map(_division, _DIVISIONS),
    ("casts", Row(computes=_computes("extsi", operands=1), effects=())),
    ("castu", Row(computes=_computes("extui", operands=1), effects=())),
    ("cmp", Row(computes=_comparison, effects=())),
    ("sizeof", PURE),
    others_are_plain=False,
)
