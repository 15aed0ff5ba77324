"""Every operator, function, comparison and aggregate: how it is written, what it takes and what it computes.

The parser, the type checker, the planner and the joins all read this table. The results are Soufflé's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from dfx.datalog._types import INTEGERS, KINDS, NUMERIC

T = "T?"
"""In a signature, one type that is the same wherever it stands. Any other entry is ANY or the name of a type."""
ANY = "*"


class Operator(NamedTuple):
    name: str
    code: Mapping[str, str]
    """What computes it, for each kind that T may be, or under "" if the signature has no T.

    That is an operator of the native core, or after `python:`, a function of `_evaluation/operations.py`. It is empty
    for those that are a step of their own in a plan.
    """
    parameters: tuple[str, ...] = (T, T)
    result: str = T
    arities: range | None = None
    """How many arguments it takes, if that varies. The last parameter is then repeated."""
    precedence: int = -1
    """Of an infix operator. A higher one binds tighter."""
    can_fail: bool = False
    """Whether it can stop the run, and so must wait for the conditions that guard it."""
    generates: bool = False
    """Whether it gives a collection of results."""
    function: Callable[..., Any] | None = None
    """A user-defined functor's implementation."""


def _for(kinds: Iterable[str], code: str, **others: str) -> dict[str, str]:
    return dict.fromkeys(kinds, code) | others


def _by_sign(stem: str, **others: str) -> dict[str, str]:
    return {"number": f"{stem}_signed", "unsigned": f"{stem}_unsigned"} | others


def _by_kind(stem: str) -> dict[str, str]:
    return _by_sign(stem, float=f"{stem}_float", symbol=f"{stem}_symbol")


def _table(*rows: Operator) -> dict[str, Operator]:
    return {row.name: row for row in rows}


_SOME = range(1, 1 << 16)

INFIX = _table(
    Operator("lor", _for(INTEGERS, "logical_or"), precedence=0),
    Operator("lxor", _for(INTEGERS, "logical_xor"), precedence=1),
    Operator("land", _for(INTEGERS, "logical_and"), precedence=2),
    Operator("bor", _for(INTEGERS, "bit_or"), precedence=3),
    Operator("bxor", _for(INTEGERS, "bit_xor"), precedence=4),
    Operator("band", _for(INTEGERS, "bit_and"), precedence=5),
    Operator("bshl", _for(INTEGERS, "shift_left"), precedence=6),
    Operator("bshr", _by_sign("shift_right"), precedence=6),
    Operator("bshru", _for(INTEGERS, "shift_right_unsigned"), precedence=6),
    Operator("+", _for(INTEGERS, "add", float="add_float", symbol="concatenate"), precedence=7),
    Operator("-", _for(INTEGERS, "subtract", float="subtract_float"), precedence=7),
    Operator("*", _for(INTEGERS, "multiply", float="multiply_float"), precedence=8),
    Operator("/", _by_sign("divide", float="divide_float"), precedence=8, can_fail=True),
    Operator("%", _by_sign("remainder"), precedence=8, can_fail=True),
    Operator("^", _by_sign("power", float="power_float"), precedence=9),
)
PREFIX = _table(
    Operator("-", _for(INTEGERS, "negate", float="negate_float"), (T,)),
    Operator("bnot", _for(INTEGERS, "bit_not"), (T,)),
    Operator("lnot", _for(INTEGERS, "logical_not"), (T,)),
)


def _conversion(result: str, code: Mapping[str, str]) -> Operator:
    return Operator(f"to_{result}", code, (T,), result, can_fail=True)


_TO_FLOAT = {"number": "signed_to_float", "unsigned": "unsigned_to_float", "float": "same_bits"}
_TO_STRING = {"number": "signed_to_symbol", "unsigned": "unsigned_to_symbol", "symbol": "same_bits"}
FUNCTIONS = _table(
    Operator("min", _by_kind("min"), arities=_SOME[1:]),
    Operator("max", _by_kind("max"), arities=_SOME[1:]),
    Operator("range", _for(NUMERIC, ""), arities=range(2, 4), generates=True),
    Operator("cat", {"symbol": "concatenate"}, arities=_SOME),
    Operator("strlen", {"": "length"}, ("symbol",), "number"),
    Operator("substr", {"": "substring"}, ("symbol", "number", "number"), "symbol"),
    _conversion("number", _for(INTEGERS, "same_bits", float="float_to_signed", symbol="symbol_to_signed")),
    _conversion("unsigned", _for(INTEGERS, "same_bits", float="float_to_unsigned", symbol="symbol_to_unsigned")),
    _conversion("float", _TO_FLOAT | {"symbol": "python:to_float"}),
    Operator("to_string", _for(KINDS, "python:to_string", **_TO_STRING), (T,), "symbol"),
    Operator("ord", _for(KINDS, "same_bits"), (T,), "number"),
    Operator("autoinc", {"": ""}, (), "number", generates=True),
    Operator("recursive_iteration_cnt", {"": "round"}, (), "unsigned"),
)
AUTOINC, RANGE, ROUND = FUNCTIONS["autoinc"], FUNCTIONS["range"], FUNCTIONS["recursive_iteration_cnt"]

LATTICE_FUNCTORS = _table(
    Operator("@join", {"lattice": "python:join"}),
    Operator("@covers", {"lattice": "python:covers"}, result="number"),
    Operator("@parts", {"lattice": "python:parts"}, (T,), generates=True),
    Operator("@worst", {"lattice": "python:worst"}, ()),
    Operator("@singleton", {"lattice": "python:singleton"}, (ANY,)),
)
"""The functors that work on the values of any `dfx.solver.Lattice`."""

CAST = Operator("as", _for(NUMERIC, "same_bits"), (T,))
"""`as(x, R)` is this row with the result R. Within one base type it changes nothing, and becomes an equation."""

COMPARISONS = _table(
    Operator("=", _for(KINDS, "equal")),  # by the bits, so that a NaN finds its own rows
    Operator("!=", _for(KINDS, "unequal", float="unequal_float")),
    Operator("<", _by_kind("less")),
    Operator("<=", _by_kind("at_most")),
    Operator(">", _by_kind("greater")),
    Operator(">=", _by_kind("at_least")),
    Operator("contains", {"symbol": "contains"}),
    Operator("!contains", {"symbol": "lacks"}),
    Operator("match", {"symbol": "python:match"}, can_fail=True),
    Operator("!match", {"symbol": "python:mismatch"}, can_fail=True),
)
EQUALS = COMPARISONS["="]
EQUAL_FLOATS = Operator("=", {"float": "equal_float"})
OPPOSITES = {"=": "!=", "<": ">=", ">": "<=", "match": "!match", "contains": "!contains"}
OPPOSITES |= {opposite: name for name, opposite in OPPOSITES.items()}

AGGREGATES = _table(  # the code combines a total with one more value
    Operator("count", {"": ""}, (), "number"),
    Operator("sum", _for(INTEGERS, "add", float="add_float"), (T,)),
    Operator("mean", _for(NUMERIC, ""), (T,), "float"),
    Operator("min", _by_sign("min", float="min_of_floats"), (T,)),
    Operator("max", _by_sign("max", float="max_of_floats"), (T,)),
)
EXISTS = AGGREGATES["count"]._replace(name="exists")
"""1 if the body has a solution, else 0. No rule names it: it negates what is more than a plain atom."""
SELECTORS = ("min", "max")
"""The aggregates whose result is one of the values, and which can therefore have witnesses."""

JOINS = {name: (INFIX | FUNCTIONS)[name] for name in ("min", "max", "bor", "band")}
"""The operators that are the join of a lattice, as in the column `distance: number<min>`."""

RESERVED = {name for name in (*INFIX, *PREFIX, *FUNCTIONS, *AGGREGATES, *COMPARISONS) if name[0].isalpha()}
RESERVED |= {"as", "true", "false", "nil", "choice-domain"}
