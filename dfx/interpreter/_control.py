"""Calls, branches, and structured control flow."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from dfx.dialects import MemoryEffect
from dfx.dialects._affine_maps import operand_count
from dfx.interpreter._arithmetic import affine, mixed
from dfx.interpreter._floats import plain, with_shadows
from dfx.interpreter._integers import unsigned, width, wrap
from dfx.interpreter._machine import Jump, Machine, as_held, runs
from dfx.interpreter._memory import View, as_pointer, is_float, is_reference
from dfx.interpreter._outcome import ASSERTION, Trap, Unsupported
from dfx.ir import Op


def segments(op: Op, operands: Sequence[Any], count: int) -> list[list[Any]]:
    return [[operands[index] for index in op.segment(number)] for number in range(count)]


@runs("func.return", "llvm.return", "util.return", "scf.yield", "scf.condition", "scf.reduce", "scf.reduce.return")
@runs("affine.yield", "memref.alloca_scope.return", "scf.forall.in_parallel", "linalg.yield", "enzyme.yield")
def _leave(machine: Machine, op: Op, *operands: Any) -> Jump:
    return Jump(None, operands)


# Calls


@runs("func.call", "llvm.call", "util.call")
def _call(machine: Machine, op: Op, *arguments: Any) -> Any:
    callee, row = machine.symbol(op, "callee"), machine.explorer.row(op)
    effects = row.effects_of(op)
    if callee.has_body and not effects:
        return machine.call(callee, arguments)
    if row.describes_callee and callee.symbol == "malloc":
        memory = machine.allocate("heap", op, "i8", arguments)
        return memory if op.result.type.element else with_shadows(as_pointer, memory)
    if row.describes_callee and callee.symbol == "free":
        return machine.memory.free(*arguments)
    touches_memory = any(isinstance(effect, MemoryEffect) for effect in effects or ())
    if not touches_memory and (row.describes_callee or callee.attribute("nosideeffects")):
        return _call_pure(op, callee, arguments)
    if effects or row.describes_callee or callee.attribute("arg_attrs"):
        raise Unsupported(f"the promises that @{callee.symbol} makes")
    return _call_declaration(machine, op, callee, [plain(argument) for argument in arguments])


def _call_pure(op: Op, callee: Op, arguments: Sequence[Any]) -> list[Any]:
    """It gives some numbers that depend only on its arguments."""
    if not all(isinstance(argument, int | float) for argument in arguments):
        raise Unsupported(f"a pure declaration, @{callee.symbol}, that takes more than numbers")
    number = zlib.crc32(repr((callee.symbol, *arguments)).encode()) % 16
    return [as_held(number + result.index, result.type) for result in op.results]


def _call_declaration(machine: Machine, op: Op, callee: Op, arguments: Sequence[Any]) -> list[Any]:
    """It shows its arguments in the trace, overwrites the numbers in each memref, and returns what it can."""
    memory, count = machine.memory, len(machine.trace) + 1
    memrefs = [view for view in arguments if isinstance(view, View) and view.element and not is_reference(view.element)]
    contents = {view: tuple(memory.peek_element(view, at) for at in machine.each_index(view)) for view in memrefs}
    shown = [contents.get(value, "pointer") if isinstance(value, View) else value for value in arguments]
    machine.trace.append((callee.symbol, *shown))

    def made_up(type: str) -> float:
        return float(count % 64) if is_float(type) else -(count % 2) if type == "i1" else count % 3

    for view in memrefs:
        for indices in view.indices():
            memory.store_element(made_up(view.element), view, indices)
    given = {each.type: held for each, held in zip(op.operands, arguments, strict=True) if isinstance(held, View)}
    for type in (result.type for result in op.results):
        if type not in given and type.bit_width is None and type.text != "index":
            raise Unsupported(f"a {type} that it would have to make up")
    return [given[result.type] if result.type in given else made_up(result.type.text) for result in op.results]


@runs("vector.print")
def _print(machine: Machine, op: Op, *values: Any) -> None:
    machine.trace.append((op.name, *map(plain, values)))


# Branches


@runs("cf.assert")
def _assert(machine: Machine, op: Op, condition: int) -> None:
    if not condition:
        raise Trap(ASSERTION)


@runs("llvm.intr.assume")
def _assume(machine: Machine, op: Op, condition: int, *bundles: Any) -> None:
    if not condition:
        raise Trap("broken assumption")


@runs("llvm.unreachable", "ub.unreachable", "util.unreachable")
def _unreachable(machine: Machine, op: Op) -> None:
    raise Trap("unreachable")


@runs("cf.br", "llvm.br")
def _branch(machine: Machine, op: Op, *operands: Any) -> Jump:
    return Jump(op.successors[0], operands)


@runs("cf.cond_br", "llvm.cond_br")
def _conditional_branch(machine: Machine, op: Op, condition: int, *operands: Any) -> Jump:
    return _take(op, 0 if condition else 1, operands)


@runs("cf.switch", "llvm.switch")
def _switch(machine: Machine, op: Op, flag: int, *operands: Any) -> Jump:
    cases = [as_held(case, op.operand(0).type) for case in op.attribute("case_values", ())]
    return _take(op, cases.index(flag) + 1 if flag in cases else 0, operands)


def _take(op: Op, number: int, operands: Sequence[Any]) -> Jump:
    *earlier, target = op.successors[: number + 1]
    start = sum(len(block.arguments) for block in earlier)
    return Jump(target, operands[start : start + len(target.arguments)])


# Regions that run at most once


@runs("scf.execute_region")
def _execute_region(machine: Machine, op: Op) -> list[Any]:
    return machine.run_region(op.regions[0])


@runs("memref.alloca_scope")
def _alloca_scope(machine: Machine, op: Op) -> list[Any]:
    with machine.allocation_scope():
        return machine.run_region(op.regions[0])


@runs("scf.if")
def _conditional(machine: Machine, op: Op, condition: int) -> list[Any]:
    return machine.run_region(op.regions[0 if condition else 1])


@runs("affine.if")
def _affine_conditional(machine: Machine, op: Op, *operands: int) -> list[Any]:
    return _conditional(machine, op, all(affine(op.attribute("condition"), operands)))


@runs("scf.index_switch")
def _index_switch(machine: Machine, op: Op, index: int) -> list[Any]:
    cases = op.attribute("cases")
    return machine.run_region(op.regions[cases.index(index) + 1 if index in cases else 0])


# Loops


@runs("scf.while")
def _while(machine: Machine, op: Op, *initial: Any) -> list[Any]:
    carried = list(initial)
    while True:
        condition, *passed = machine.run_region(op.regions[0], carried)
        if not condition:
            return passed
        carried = machine.run_region(op.regions[1], passed)


def _steps(lower: int, upper: int, step: int) -> range:
    if step <= 0:
        raise Trap("bad step")
    return range(lower, upper, step)


def _loop(machine: Machine, op: Op, counters: Iterable[int], carried: list[Any]) -> list[Any]:
    for counter in counters:
        with machine.allocation_scope():
            carried = machine.run_region(op.regions[0], [counter, *carried])
    return carried


@runs("scf.for")
def _for(machine: Machine, op: Op, lower: int, upper: int, step: int, *carried: Any) -> list[Any]:
    bits = width(op.operand(0).type)
    bounds = (unsigned(bound, bits) if op.attribute("unsignedCmp") else bound for bound in (lower, upper, step))
    return _loop(machine, op, (wrap(counter, bits) for counter in _steps(*bounds)), list(carried))


@runs("affine.for")
def _affine_for(machine: Machine, op: Op, *operands: Any) -> list[Any]:
    lower, upper, carried = segments(op, operands, 3)
    first, end = max(affine(op.attribute("lowerBoundMap"), lower)), min(affine(op.attribute("upperBoundMap"), upper))
    return _loop(machine, op, _steps(first, end, op.attribute("step")), carried)


def _iterate(machine: Machine, op: Op, *bounds: Iterable[int]) -> Iterator[list[Any]]:
    """Run a parallel loop's iterations one after the other, and give what each yields."""
    spaces = [space[: machine.fuel + 1] for space in map(_steps, *bounds)]
    for counters in itertools.product(*spaces):
        with machine.allocation_scope():
            yield machine.run_region(op.regions[0], counters)


@runs("scf.parallel")
def _parallel(machine: Machine, op: Op, *operands: Any) -> list[Any]:
    *bounds, totals = segments(op, operands, 4)
    reductions = op.regions[0][0].ops[-1].regions
    for parts in _iterate(machine, op, *bounds):
        totals = [machine.run_region(blocks, pair)[0] for blocks, *pair in zip(reductions, totals, parts, strict=True)]
    return totals


@runs("scf.forall", "affine.parallel")
def _parallel_without_results(machine: Machine, op: Op, *operands: int) -> None:
    if op.results:
        raise Unsupported("results")
    if op.name == "scf.forall":
        rest = iter(operands)
        bounds = [mixed(op.attribute(f"static{part}"), rest) for part in ("LowerBound", "UpperBound", "Step")]
    else:
        split = operand_count(op.attribute("lowerBoundsMap"))
        lower, upper = _grouped(op, "lower", operands[:split]), _grouped(op, "upper", operands[split:])
        bounds = [list(map(max, lower)), list(map(min, upper)), op.attribute("steps")]
    list(_iterate(machine, op, *bounds))


def _grouped(op: Op, side: str, operands: Sequence[int]) -> list[list[int]]:
    results = iter(affine(op.attribute(f"{side}BoundsMap"), operands))
    return [list(itertools.islice(results, size)) for size in op.attribute(f"{side}BoundsGroups")]
