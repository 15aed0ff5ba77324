"""`dfx why`: print the chain of causes behind one answer."""

from __future__ import annotations

import argparse
import re
from typing import TYPE_CHECKING, Any

from dfx._errors import InputError, blamed
from dfx.cli._inputs import (
    PLACED_OP,
    add_input_arguments,
    load_facts,
    split_names,
)
from dfx.cli._registry import Registry
from dfx.cli._table import printable

if TYPE_CHECKING:
    from dfx._elements import ProgramElement
    from dfx._facts import Facts
    from dfx.ir import Op


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_arguments(parser)
    parser.add_argument("function", metavar="@FUNCTION")
    parser.add_argument("value", metavar="VALUE", nargs="?", help="%%name, %%name:LINE among equal names, or op:LINE")
    parser.add_argument("--analysis", default="usage", metavar="NAME", help="by default, usage")
    parser.add_argument("--bit", metavar="NAME", help="explain this bit of the answer")
    parser.add_argument("--full", action="store_true", help="do not fold the middle of a long chain")


def parse(parser: argparse.ArgumentParser, arguments: list[str]) -> argparse.Namespace:
    args = parser.parse_intermixed_args(arguments)
    named = split_names([args.function, *filter(None, [args.value])])
    if len(named) > 1:
        parser.error("name one value, as @FUNCTION %VALUE")
    args.function, args.value = named[0]
    return args


def run(args: argparse.Namespace) -> int:
    registry = Registry(args.plugin)
    kind = registry.analysis(args.analysis)
    facts = load_facts(args, registry)
    program = facts.program
    with blamed(kind.__name__):
        kind.precondition(program)
        op = _op(facts, args.function, args.value) if args.value and not args.bit else None
        of_op = kind.explain_op(facts, op) if op else None
    if op and of_op and not op.results:
        print("\n".join(map(printable, of_op.lines())))
        return 0
    with blamed(kind.__name__):
        key = _key(facts, kind, args.function, args.value)
    with blamed(f"{kind.__name__} at {key}", getattr(key, "location", None)):
        lines = facts.why(kind, key, None if args.bit is None else _bit(kind, args.bit)).lines(fold=not args.full)
    for line in (*lines, *(of_op.lines() if of_op else ())):
        print(printable(line))
    return 0


def _op(facts: Facts, function: str, name: str) -> Op | None:
    return (
        facts.program.op(function, name) if _names_op(facts, name) else facts.program.value(function, name).defining_op
    )


def _names_op(facts: Facts, name: str) -> bool:
    return bool(re.fullmatch(PLACED_OP, name)) or name in facts.program.op_names()


def _bit(kind: type[ProgramElement[Any]], name: str) -> Any:
    from dfx.solver import BitInteger

    lattice = kind.lattice
    # Where bits are lost, a part is all the bits but one, and goes by the name of that one.
    parts = {
        lattice.show(part ^ lattice.best if isinstance(lattice, BitInteger) else part): part
        for part in lattice.parts(lattice.worst)
    }
    if name not in parts:
        raise InputError(f"{kind.name} has no bit {name}; it has {', '.join(parts)}")
    return parts[name]


def _key(facts: Facts, kind: type[ProgramElement[Any]], function: str, name: str | None) -> Any:
    from dfx._elements import BlockElement, FunctionElement, OpElement

    program = facts.program
    if name is None:
        return kind.key_for(facts, program.function(function), None)
    if not _names_op(facts, name):
        value = program.value(function, name)
        return kind.key_for(facts, value.function, value)
    op = program.op(function, name)
    if issubclass(kind, FunctionElement):
        return op.function or op
    if issubclass(kind, OpElement):
        return op
    if issubclass(kind, BlockElement):
        return op.block or op
    if len(op.results) != 1:
        raise InputError(f"{kind.name} is about values, and {name} has {len(op.results)} results", op.location)
    return kind.key_for(facts, op.function, op.result)
