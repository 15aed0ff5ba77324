"""func, cf, scf and affine control flow."""

import itertools

from tests.oracles.interpreter.attributes import affine, affine_arity, dense, mixed
from tests.oracles.interpreter.duals import plain
from tests.oracles.interpreter.integers import unsigned, width, wrap
from tests.oracles.interpreter.machine import Jump, runs
from tests.oracles.interpreter.memory import View, is_reference
from tests.oracles.interpreter.outcome import Trap, Unsupported


@runs("func.return", "llvm.return", "scf.yield", "scf.condition", "scf.reduce", "scf.reduce.return", "affine.yield")
@runs("memref.alloca_scope.return", "scf.forall.in_parallel", "enzyme.yield")
def leave(machine, op, *operands):
    return Jump(None, operands)


@runs("func.call", "llvm.call")
def call(machine, op, *arguments):
    callee = machine.symbols[op.attribute("callee").path[0]]
    if callee.regions[0]:
        return machine.call(callee, arguments)
    if callee.symbol == "malloc":
        return machine.allocate("heap", op, "i8", arguments)
    if callee.symbol == "free":
        return machine.memory.free(*arguments)
    return call_declaration(machine, op, callee, [plain(argument) for argument in arguments])


def call_declaration(machine, op, callee, arguments):
    """It shows its arguments in the trace, overwrites the numbers in each memref, and returns what it can."""
    memory, count = machine.memory, len(machine.trace) + 1
    memrefs = [view for view in arguments if isinstance(view, View) and view.element and not is_reference(view.element)]
    contents = {view: tuple(memory.load_element(view, indices) for indices in view.indices()) for view in memrefs}
    shown = [contents.get(value, "pointer") if isinstance(value, View) else value for value in arguments]
    machine.trace.append((callee.symbol, *shown))
    for view in memrefs:
        for indices in view.indices():
            memory.store_element(float(count) if view.element[0] == "f" else -(count % 2), view, indices)
    given = {operand.type: argument for operand, argument in zip(op.operands, arguments, strict=True)}
    results = []
    for type in (result.type for result in op.results):
        if is_reference(type.text) and type not in given:
            raise Unsupported(f"{op}, which makes up a {type}")
        results.append(given[type] if type in given else float(count) if type.text[0] == "f" else -(count % 2))
    return results


@runs("cf.assert")
def check(machine, op, condition):
    if not condition:
        raise Trap("assertion")


@runs("llvm.unreachable", "ub.unreachable")
def unreachable(machine, op):
    raise Trap("unreachable")


@runs("cf.br", "llvm.br")
def branch(machine, op, *operands):
    return Jump(op.successors[0], operands)


@runs("cf.cond_br", "llvm.cond_br")
def conditional_branch(machine, op, condition, *operands):
    return take(op, 0 if condition else 1, operands)


@runs("cf.switch")
def switch(machine, op, flag, *operands):
    cases = dense(op.attribute("case_values"), len(op.successors) - 1) if op.attribute("case_values") else []
    cases = [wrap(case, width(op.operand(0).type)) for case in cases]
    return take(op, cases.index(flag) + 1 if flag in cases else 0, operands)


def take(op, number, operands):
    *earlier, target = op.successors[: number + 1]
    start = sum(len(block.arguments) for block in earlier)
    return Jump(target, operands[start : start + len(target.arguments)])


@runs("scf.execute_region")
def execute_region(machine, op):
    return machine.run_region(op.regions[0])


@runs("memref.alloca_scope")
def alloca_scope(machine, op):
    with machine.allocation_scope():
        return machine.run_region(op.regions[0])


@runs("scf.if")
def conditional(machine, op, condition):
    return machine.run_region(op.regions[0 if condition else 1])


@runs("affine.if")
def affine_conditional(machine, op, *operands):
    return conditional(machine, op, all(affine(op.attribute("condition"), operands)))


@runs("scf.index_switch")
def index_switch(machine, op, index):
    cases = op.attribute("cases")
    return machine.run_region(op.regions[cases.index(index) + 1 if index in cases else 0])


@runs("scf.while")
def while_loop(machine, op, *carried):
    while True:
        condition, *passed = machine.run_region(op.regions[0], carried)
        if not condition:
            return passed
        carried = machine.run_region(op.regions[1], passed)


def steps(lower, upper, step):
    if step <= 0:
        raise Trap("bad step")
    return range(lower, upper, step)


@runs("scf.for")
def for_loop(machine, op, lower, upper, step, *carried):
    bits, bounds = width(op.operand(0).type), (lower, upper, step)
    for counter in steps(*(unsigned(bound, bits) if op.attribute("unsignedCmp") else bound for bound in bounds)):
        with machine.allocation_scope():
            carried = machine.run_region(op.regions[0], [wrap(counter, bits), *carried])
    return list(carried)


@runs("affine.for")
def affine_loop(machine, op, *operands):
    lower, upper, carried = ([operands[index] for index in op.segment(number)] for number in range(3))
    lower, upper = max(affine(op.attribute("lowerBoundMap"), lower)), min(affine(op.attribute("upperBoundMap"), upper))
    for counter in steps(lower, upper, op.attribute("step")):
        with machine.allocation_scope():
            carried = machine.run_region(op.regions[0], [counter, *carried])
    return carried


def iterate(machine, op, lower, upper, step):
    """Runs a parallel loop's iterations one after the other, and gives what each yields."""
    spaces = [space[: machine.fuel + 1] for space in map(steps, lower, upper, step)]
    for counters in itertools.product(*spaces):
        with machine.allocation_scope():
            yield machine.run_region(op.regions[0], counters)


@runs("scf.parallel")
def parallel_loop(machine, op, *operands):
    *bounds, totals = ([operands[index] for index in op.segment(number)] for number in range(4))
    reductions = op.regions[0][0].ops[-1].regions
    for parts in iterate(machine, op, *bounds):
        totals = [machine.run_region(blocks, pair)[0] for blocks, *pair in zip(reductions, totals, parts, strict=True)]
    return totals


@runs("scf.forall", "affine.parallel")
def parallel_loop_without_results(machine, op, *operands):
    if op.results:
        raise Unsupported(f"{op}, with results")
    if op.name == "scf.forall":
        rest = iter(operands)
        bounds = [mixed(op.attribute(f"static{part}"), rest) for part in ("LowerBound", "UpperBound", "Step")]
    else:
        split = affine_arity(op.attribute("lowerBoundsMap"))
        lower, upper = grouped(op, "lower", operands[:split]), grouped(op, "upper", operands[split:])
        bounds = [map(max, lower), map(min, upper), op.attribute("steps")]
    list(iterate(machine, op, *bounds))


def grouped(op, side, operands):
    results = iter(affine(op.attribute(f"{side}BoundsMap"), operands))
    sizes = dense(op.attribute(f"{side}BoundsGroups"), len(op.attribute("steps")))
    return [list(itertools.islice(results, size)) for size in sizes]
