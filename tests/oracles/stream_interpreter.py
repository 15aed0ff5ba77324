"""Runs `stream.async` programs in the order of their text. A dispatch writes a hash of its name and all that it reads.

With `values=True` every op gives a new buffer, which is what a tensor program means. Otherwise a tied op writes in
place, and casts, loads and stores share a buffer, which is what the device does.
"""

import hashlib
import operator

SIZE = 16
_ARITHMETIC = {"arith.addi": operator.add, "arith.subi": operator.sub, "arith.muli": operator.mul}
_ARITHMETIC |= {"arith.andi": operator.and_, "arith.ori": operator.or_, "arith.xori": operator.xor}
_COMPARISONS = 2 * [operator.lt, operator.le, operator.gt, operator.ge]
_COMPARISONS = [operator.eq, operator.ne, *_COMPARISONS]
_SAME = ("stream.timepoint.barrier", "stream.async.cast", "stream.tensor.import", "stream.tensor.export")


def noise(*seeds, size=SIZE):
    return bytearray(hashlib.shake_128(repr(seeds).encode()).digest(size))


def observe(program, calls, *, values=False, machine=None):
    """All that a caller sees of `calls`: the arguments and results of each, read after every call.

    A call is a function's name and its arguments, with None for a buffer.
    """
    machine, held, seen = (machine or Machine)(program, values), [], []
    for number, (name, arguments) in enumerate(calls):
        given = [noise(number, index) if each is None else each for index, each in enumerate(arguments)]
        held += [*given, *machine.call(name, given)]
        seen.append([bytes(each) for each in held if isinstance(each, bytearray)])
    return seen


class Machine:
    def __init__(self, program, values):
        self.values = values
        self.functions = {function.symbol: function for function in program.functions()}
        self.globals = {op.symbol: noise(op.symbol) for op in program.ops("util.global")}

    def call(self, name, arguments):
        return self.region(self.functions[name].regions[0], arguments, {})

    def region(self, region, arguments, frame):
        block = region[0]
        while True:
            frame.update(zip(block.arguments, arguments, strict=True))
            for op in block.ops[:-1]:
                frame.update(zip(op.results, self.step(op, [frame[each] for each in op.operands], frame), strict=True))
            end = block.ops[-1]
            arguments = [frame[each] for each in end.operands]
            if not end.successors:
                return arguments
            taken = int(end.name == "cf.cond_br" and not arguments[0])
            block = end.successors[taken]
            if end.name == "cf.cond_br":
                arguments = [arguments[index] for index in end.segment(1 + taken)]

    def step(self, op, given, frame):
        if op.name in _ARITHMETIC:
            return [_ARITHMETIC[op.name](*given)]
        if op.name in _SAME:
            return [given[0], None][: len(op.results)]
        if op.name.startswith("stream.async."):
            return self.command(op, given)
        match op.name:
            case "arith.constant":
                return [int(op.attribute("value"))]
            case "arith.cmpi":
                return [int(_COMPARISONS[op.attribute("predicate")](*given))]
            case "arith.select":
                return [given[1] if given[0] else given[2]]
            case "util.optimization_barrier":
                return given
            case "stream.resource.size":
                return [len(given[0])]
            case "util.global.load":
                return [self.globals[op.attribute("global").path[0]]]
            case "util.global.store":
                self.globals[op.attribute("global").path[0]] = given[0]
                return []
            case "util.call":
                return self.call(op.attribute("callee").path[0], given)
            case "scf.if":
                region = op.regions[not given[0]]
                return self.region(region, [], frame) if region else []
            case "scf.for":
                carried = given[3:]
                for index in range(*given[:3]):
                    carried = self.region(op.regions[0], [index, *carried], frame)
                return carried
            case "scf.while":
                while (passed := self.region(op.regions[0], given, frame))[0]:
                    given = self.region(op.regions[1], passed[1:], frame)
                return passed[1:]
        raise NotImplementedError(op.name)

    def command(self, op, given):
        match op.name.removeprefix("stream.async."):
            case "clone" | "transfer":
                return [bytearray(given[0])]
            case "slice":
                return [given[0][given[2] : given[3]]]
            case "alloca":
                return [bytearray(given[0])]
            case "splat":
                return [_repeated(op.operand(0), given[0], given[-1])]
            case "fill":
                return [self.write(given[0], given[2], _repeated(op.operand(5), given[5], given[4]))]
            case "update":
                return [self.write(given[0], given[2], given[4])]
            case "copy":
                return [self.write(given[0], given[2], given[4][given[6] : given[7]])]
            case "dispatch":
                return self.dispatch(op, *([given[index] for index in op.segment(number)] for number in (1, 3, 4, 6)))
        raise NotImplementedError(op.name)

    def dispatch(self, op, buffers, starts, ends, sizes):
        """It takes only buffers. It scribbles on a tied one before it reads the others, as a kernel may."""
        ties = op.attribute("tied_operands", [-1] * len(sizes))
        read = {tie: bytes(buffers[tie][starts[tie] : ends[tie]]) for tie in ties if tie >= 0}
        for tie in read:
            self.write(buffers[tie], starts[tie], noise(size=len(read[tie])))
        for index, buffer in enumerate(buffers):
            read.setdefault(index, bytes(buffer[starts[index] : ends[index]]))
        seeds = op.attribute("entry_points"), sorted(read.items())
        return [
            noise(seeds, number, size=size)
            if tie < 0
            else self.write(buffers[tie], starts[tie], noise(seeds, number, size=len(read[tie])))
            for number, (tie, size) in enumerate(zip(ties, sizes, strict=True))
        ]

    def write(self, target, start, data):
        target = bytearray(target) if self.values else target
        target[start : start + len(data)] = data
        return target


def _repeated(pattern, number, size):
    width = int(pattern.type.text[1:]) // 8
    return bytearray((number % 256**width).to_bytes(width, "little") * (size // width))
