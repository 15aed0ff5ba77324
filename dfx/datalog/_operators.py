"""Every operator, function, comparison and aggregate: how it is written, what it takes and what it computes.

The parser, the type checker, the planner and the compiler all read this table. The results are Soufflé's.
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
    """Python source for each kind that T may be, or under "" if the signature has no T.

    `{0}` is an argument and `{all}` the list of them. `{type}`, `{first}` and `{result}` are the base types of T, of
    the first argument and of the result, and `{is_constant}` is about the first argument. `{at}` is the place in the
    rule, `{site}` identifies the call, `{function}` is the functor, and `{mask}` and `{shift}` are the masks of a word
    and of a shift count. The source can call what is in `_evaluation/functions.py`, and `run` is the Runtime.
    """
    parameters: tuple[str, ...] = (T, T)
    result: str = T
    arities: range | None = None
    """How many arguments it takes, if that varies. The last parameter is then repeated."""
    precedence: int = -1
    """Of an infix operator. A higher one binds tighter."""
    overflows: bool = False
    """Whether the result has to be wrapped around, or rounded, to fit its type."""
    can_fail: bool = False
    """Whether it can stop the run, and so must wait for the conditions that guard it."""
    generates: bool = False
    """Whether it gives a collection of results."""
    function: Callable[..., Any] | None = None
    """A user-defined functor's implementation."""


def _for(kinds: Iterable[str], source: str, **others: str) -> dict[str, str]:
    return dict.fromkeys(kinds, source) | others


def _table(*rows: Operator) -> dict[str, Operator]:
    return {row.name: row for row in rows}


_SOME = range(1, 1 << 16)
_CAT = "run.concatenate({all})"

INFIX = _table(
    Operator("lor", _for(INTEGERS, "1 if {0} or {1} else 0"), precedence=0),
    Operator("lxor", _for(INTEGERS, "1 if bool({0}) != bool({1}) else 0"), precedence=1),
    Operator("land", _for(INTEGERS, "1 if {0} and {1} else 0"), precedence=2),
    Operator("bor", _for(INTEGERS, "{0} | {1}"), precedence=3),
    Operator("bxor", _for(INTEGERS, "{0} ^ {1}"), precedence=4),
    Operator("band", _for(INTEGERS, "{0} & {1}"), precedence=5),
    Operator("bshl", _for(INTEGERS, "{0} << ({1} & {shift})"), precedence=6, overflows=True),
    Operator("bshr", _for(INTEGERS, "{0} >> ({1} & {shift})"), precedence=6),
    Operator("bshru", _for(INTEGERS, "({0} & {mask}) >> ({1} & {shift})"), precedence=6, overflows=True),
    Operator("+", _for(NUMERIC, "{0} + {1}", symbol=_CAT), precedence=7, overflows=True),
    Operator("-", _for(NUMERIC, "{0} - {1}"), precedence=7, overflows=True),
    Operator("*", _for(NUMERIC, "{0} * {1}"), precedence=8, overflows=True),
    Operator(
        "/",
        _for(INTEGERS, "divide({0}, {1}, {at})", float="divide_floats({0}, {1})"),
        precedence=8,
        overflows=True,
        can_fail=True,
    ),
    Operator("%", _for(INTEGERS, "{0} - {1} * divide({0}, {1}, {at})"), precedence=8, can_fail=True),
    Operator(
        "^",
        _for(INTEGERS, "truncate(power({0}, {1}), {result})", float="power({0}, {1})"),
        precedence=9,
        overflows=True,
    ),
)
PREFIX = _table(
    Operator("-", _for(NUMERIC, "-{0}"), (T,), overflows=True),
    Operator("bnot", _for(INTEGERS, "~{0}"), (T,), overflows=True),
    Operator("lnot", _for(INTEGERS, "0 if {0} else 1"), (T,)),
)

_TO_INTEGER = _for(INTEGERS, "{0}", float="truncate({0}, {result})", symbol="parse_integer({0}, {result}, {at})")
FUNCTIONS = _table(
    Operator("min", _for(NUMERIC, "min({all})", symbol="min({all}, key=encode)"), arities=_SOME[1:]),
    Operator("max", _for(NUMERIC, "max({all})", symbol="max({all}, key=encode)"), arities=_SOME[1:]),
    Operator(
        "range",
        _for(INTEGERS, "steps({all})", float="run.collect(float_steps({type}, {all}), {at})"),
        arities=range(2, 4),
        generates=True,
    ),
    Operator("cat", {"symbol": _CAT}, arities=_SOME),
    Operator("strlen", {"": "len(encode({0}))"}, ("symbol",), "number"),
    Operator("substr", {"": "substring({all})"}, ("symbol", "number", "number"), "symbol"),
    Operator("to_number", _TO_INTEGER, (T,), "number", overflows=True, can_fail=True),
    Operator("to_unsigned", _TO_INTEGER, (T,), "unsigned", overflows=True, can_fail=True),
    Operator(
        "to_float",
        _for(NUMERIC, "float({0})", symbol="parse_float({0}, {result}, {at})"),
        (T,),
        "float",
        overflows=True,
        can_fail=True,
    ),
    Operator(
        "to_string",
        _for(KINDS, "{type}.format({0})", float="{type}.format({0}) if {0} != {0} else format({0}, 'f')"),
        (T,),
        "symbol",
    ),
    Operator(
        "ord",
        _for(KINDS, "run.ordinal({type}, {0})", number="{0}", unsigned="{0}", float="float_bits({0}, {type})"),
        (T,),
        "number",
        overflows=True,
    ),
    Operator("autoinc", {"": "run.counted({site}, {all})"}, (), "number", generates=True),
    Operator("recursive_iteration_cnt", {"": "run.round"}, (), "unsigned"),
)
AUTOINC, ROUND = FUNCTIONS["autoinc"], FUNCTIONS["recursive_iteration_cnt"]

LATTICE_FUNCTORS = _table(
    Operator("@join", {"lattice": "{type}.call('join', {all})"}),
    Operator("@covers", {"lattice": "1 if {type}.call('covers', {all}) else 0"}, result="number"),
    Operator("@parts", {"lattice": "{type}.call('parts', {0})"}, (T,), generates=True),
    Operator("@worst", {"lattice": "{type}.lattice.worst"}, ()),
    Operator(
        "@singleton", {"lattice": "{type}.call('join', {type}.lattice.best, frozenset([{first}.export({0})]))"}, (ANY,)
    ),
)
"""The functors that work on the values of any `dfx.solver.Lattice`."""

CAST = Operator("as", _for(NUMERIC, "reinterpret({0}, {type}, {result})"), (T,), overflows=True)
"""`as(x, R)` is this row with the result R. Within one base type it changes nothing, and becomes an equation."""


def _ordering(name: str) -> Operator:
    # Text and bytes are ordered alike if either side is ASCII.
    symbols = f"({{0}} {name} {{1}} if {{0}}.isascii() else encode({{0}}) {name} encode({{1}}))"
    return Operator(name, _for(NUMERIC, f"{{0}} {name} {{1}}", symbol=symbols))


_CONTAINS = "({0} in {1} if {0}.isascii() else encode({0}) in encode({1}))"
COMPARISONS = _table(
    Operator("=", _for(KINDS, "{0} == {1}", float="({0} == {1} or {0} is {1})")),  # a NaN finds its own rows
    Operator("!=", _for(KINDS, "{0} != {1}", float="float({0}) != float({1})")),
    *map(_ordering, ("<", "<=", ">", ">=")),
    Operator("contains", {"symbol": _CONTAINS}),
    Operator("!contains", {"symbol": f"not {_CONTAINS}"}),
    Operator("match", {"symbol": "matches({all}, {at}, {is_constant}) is True"}, can_fail=True),
    Operator("!match", {"symbol": "matches({all}, {at}, {is_constant}) is False"}, can_fail=True),
)
EQUALS = COMPARISONS["="]
EQUAL_FLOATS = Operator("=", {"float": "float({0}) == float({1})"})
OPPOSITES = {"=": "!=", "<": ">=", ">": "<=", "match": "!match", "contains": "!contains"}
OPPOSITES |= {opposite: name for name, opposite in OPPOSITES.items()}

AGGREGATES = _table(  # `{0}` is the list of the values. A result of None is no result.
    Operator("count", {"": "len({0})"}, (), "number", overflows=True),
    Operator("sum", _for(INTEGERS, "sum({0})", float="float_sum({0}, {result})"), (T,), overflows=True),
    Operator(
        "mean", _for(NUMERIC, "float_sum({0}, {result}) / len({0}) if {0} else None"), (T,), "float", overflows=True
    ),
    Operator("min", _for(INTEGERS, "min({0}, default=None)", float="min(numbers({0}), default=None)"), (T,)),
    Operator("max", _for(INTEGERS, "max({0}, default=None)", float="max(numbers({0}), default=None)"), (T,)),
)
EXISTS = AGGREGATES["count"]._replace(name="exists")
"""1 if the body has a solution, else 0. No rule names it: it negates what is more than a plain atom."""
SELECTORS = ("min", "max")
"""The aggregates whose result is one of the values, and which can therefore have witnesses."""

JOINS = {name: (INFIX | FUNCTIONS)[name] for name in ("min", "max", "bor", "band")}
"""The operators that are the join of a lattice, as in the column `distance: number<min>`."""

RESERVED = {name for name in (*INFIX, *PREFIX, *FUNCTIONS, *AGGREGATES, *COMPARISONS) if name[0].isalpha()}
RESERVED |= {"as", "true", "false", "nil", "choice-domain"}
