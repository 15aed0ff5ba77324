"""The ops of a block in the order in which they will run, with an estimate of the bytes that are live at each.

The estimate guesses what IREE will fuse and what dfx will compute in place. It only steers the search: a compile checks
the budget against the exact peak of the finished module.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from analyses.tensors import RESHAPES, Axis, Split, is_cheap, is_tensor, largest_bytes, loop_nest
from dfx import Facts
from dfx.dialects import Role
from dfx.ir import Block, Op, Value

_VIEWS = ("flow.tensor.tie_shape", *RESHAPES)
_WITHOUT_A_BUFFER = (*_VIEWS, "tensor.extract_slice", "hal.tensor.barrier", "util.optimization_barrier")
_NOT_THE_CALLS = ("arith.constant", "flow.tensor.constant", "hal.tensor.alias", "hal.tensor.import")
_IN_PLACE = ("iree_linalg_ext.scatter", "linalg.softmax", "scf.for", "scf.while", "tensor.insert_slice")


@dataclass(eq=False)
class Region:
    """Ops that one loop computes, a chunk at a time."""

    axis: Axis
    """Of the tensor for which it was chosen."""
    splits: Sequence[Split]
    """One for each op, in order."""
    inputs: Sequence[Value]
    results: Sequence[Value]
    """The results of its ops that are needed afterwards."""
    temporaries: float
    """The most bytes that its ops would hold at a time, if there were only one chunk."""


Node = Op | Region


@dataclass(eq=False)
class Buffer:
    tensor: Value
    size: float
    first: int
    last: int


def inputs_of(facts: Facts, node: Node) -> Sequence[Value]:
    """What it takes from outside, in its body too."""
    if isinstance(node, Region):
        return node.inputs
    known = facts.shared(_known_inputs)
    if node not in known:
        used = (each for op in node.walk() for each in op.operands)
        known[node] = [each for each in dict.fromkeys(used) if each.home is not node and not node.contains(each.home)]
    return known[node]


def _known_inputs(_: Facts) -> dict[Op, list[Value]]:
    return {}


def inner_blocks(node: Node) -> list[Block]:
    """Those of a loop or a branch."""
    regions = node.regions if isinstance(node, Op) and node.dialect == "scf" else ()
    return [block for region in regions for block in region]


def storage_of(tensor: Value) -> Value:
    """The tensor that it is a reshape of."""
    while (op := tensor.defining_op) and op.name in _VIEWS:
        tensor = op.operand(0)
    return tensor


def own_bytes(facts: Facts, tensor: Value) -> float:
    """What a call allocates for it. That is nothing for an argument, a weight, or a result that the caller holds."""
    op = tensor.defining_op
    if op is None or not is_tensor(tensor) or op.name in _NOT_THE_CALLS or facts.explorer.role(op) is Role.LOAD:
        return 0
    is_given = any(user.name == "hal.tensor.alias" for user, _ in tensor.uses) or _updates_carried_tensor(tensor)
    return 0 if is_given else largest_bytes(facts, tensor)


def _updates_carried_tensor(tensor: Value) -> bool:
    """Whether it is a loop's own tensor with a part replaced, which takes the buffer that the loop holds anyway."""
    while (op := storage_of(tensor).defining_op) and op.name == "tensor.insert_slice":
        tensor = op.operand(1)
    return op is None and storage_of(tensor).home.dialect == "scf"


class Schedule:
    def __init__(self, facts: Facts, nodes: Sequence[Node], live_out: Iterable[Value] = ()) -> None:
        """`live_out` are needed after the last node."""
        self.facts, self.nodes, self.live_out = facts, nodes, set(live_out)
        self.places = {node: place for place, node in enumerate(nodes)}
        self.users: dict[Value, list[Node]] = defaultdict(list)
        for node in nodes:
            for value in inputs_of(facts, node):
                self.users[value].append(node)

    @classmethod
    def of(cls, facts: Facts, block: Block) -> Schedule:
        made = (each for op in block.ops for each in op.results) if len(block.parent.regions[block.region]) > 1 else ()
        leaving = [each for each in made if any(not _is_within(user, block) for user, _ in each.uses)]
        return cls(facts, block.ops, leaving)

    @cached_property
    def buffers(self) -> list[Buffer]:
        needs: dict[Value, set[Buffer]] = {}
        buffers = []
        for place, node in enumerate(self.nodes):
            read = {each for value in inputs_of(self.facts, node) for each in needs.get(value, ())}
            for buffer in read:
                buffer.last = place
            for result in filter(is_tensor, node.results):
                if isinstance(node, Op) and (node.name in _WITHOUT_A_BUFFER or self._is_fused(result)):
                    needs[result] = read
                elif size := own_bytes(self.facts, result):
                    buffers.append(Buffer(result, size, place, place))
                    needs[result] = {buffers[-1]}
        for buffer in (each for value in self.live_out for each in needs.get(value, ())):
            buffer.last = len(self.nodes)
        return buffers

    @cached_property
    def held(self) -> list[float]:
        """At each node, the bytes outside of it: without what a loop or a branch holds inside."""
        changes = [0.0] * (len(self.nodes) + 2)
        dying: dict[int, list[Buffer]] = defaultdict(list)
        for buffer in self.buffers:
            if buffer.last > buffer.first:
                dying[buffer.last].append(buffer)
        for buffer in self.buffers:
            reused = next((each for each in dying[buffer.first] if self._takes_over(buffer, each)), None)
            if reused:
                dying[buffer.first].remove(reused)
            changes[buffer.first + bool(reused)] += buffer.size
            changes[buffer.last + 1] -= buffer.size
        return list(accumulate(changes))[: len(self.nodes)]

    @cached_property
    def live(self) -> list[float]:
        """At each node, with what its loops and branches hold inside. A new region counts without its chunk."""
        inside = (max((peak_of(self.facts, each) for each in inner_blocks(node)), default=0) for node in self.nodes)
        return [a + b for a, b in zip(self.held, inside, strict=True)]

    def live_at(self, place: int) -> list[Buffer]:
        return [each for each in self.buffers if each.first <= place <= each.last]

    def _is_fused(self, tensor: Value) -> bool:
        """Whether it is computed inside its users. IREE does that for one user, and for many if it is a splat."""
        nest = loop_nest(self.facts, tensor.home)
        if tensor.home.name != "tensor.empty" and not (nest and nest.is_elementwise):
            return False
        readers = list(self.readers(tensor))
        if is_cheap(self.facts, tensor):
            return all(each and (self._fuses(each) or self._starts_from(each, tensor)) for each in readers)
        return len(readers) == 1 and readers[0] is not None and self._fuses(readers[0])

    def readers(self, tensor: Value) -> Iterable[Node | None]:
        """The users of it and of its reshapes. None stands for one after the last node."""
        pending = [tensor]
        for value in pending:
            if value in self.live_out:
                yield None
            for user in self.users.get(value, ()):
                if isinstance(user, Op) and user.name in _VIEWS:
                    pending.append(user.result)
                else:
                    yield user

    def _fuses(self, user: Node) -> bool:
        nest = loop_nest(self.facts, user) if isinstance(user, Op) else None
        return bool(nest and not nest.is_contraction)

    def _starts_from(self, user: Node, tensor: Value) -> bool:
        """Whether `tensor` is only the first value of the user's result."""
        if isinstance(user, Region):
            return tensor.home.name in ("tensor.empty", "linalg.fill")
        nest = loop_nest(self.facts, user)
        inputs = user.operands[: nest.inputs] if nest else ()
        return tensor not in map(storage_of, inputs) if nest else user.name in _IN_PLACE

    def _takes_over(self, result: Buffer, dead: Buffer) -> bool:
        """Whether a result is written over a buffer that its op is the last to read."""
        op = self.nodes[result.first]
        if result.size != dead.size or isinstance(op, Region):
            return False
        if nest := loop_nest(self.facts, op):
            return nest.is_elementwise and not nest.is_copy
        return op.name in _IN_PLACE and dead.tensor in map(storage_of, op.operands)


def peak_of(facts: Facts, block: Block) -> float:
    known = facts.shared(_known_peaks)
    if block not in known:
        known[block] = max(Schedule.of(facts, block).live, default=0)
    return known[block]


def _known_peaks(_: Facts) -> dict[Block, float]:
    return {}


def _is_within(op: Op, block: Block) -> bool:
    return any(each.block is block for each in (op, *op.ancestors))
