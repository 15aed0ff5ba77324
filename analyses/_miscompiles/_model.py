"""What IREE's front end gets wrong, as it shows in the model."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from dfx import Facts
from dfx.dialects import Role
from dfx.explorer import Explorer
from dfx.graphs import reachable
from dfx.ir import Block, Op, Value

GLOBAL_LOADS = ("util.global.load", "util.global.load.indirect", "ml_program.global_load", "tosa.variable_read")
GLOBAL_STORES = ("util.global.store", "util.global.store.indirect", "ml_program.global_store", "tosa.variable_write")
_AGAINST_INLINING = ("noinline", "no_inline", "stream.affinity")
_TORCH_INDICES = {"torch.aten.select_scatter": (2, 3), "torch.aten.narrow": (1, 2)}
"""For each op, the operands that give its axis and its index."""


class Miscompile(NamedTuple):
    op: Op
    message: str


def in_model(facts: Facts) -> Iterator[Miscompile]:
    explorer = facts.explorer
    for op, _, index in unwrapped_indices(explorer):
        if op.operand(index).home.name == "torch.constant.int" and _reaches_the_end(op, index):
            yield Miscompile(op, "this counts back to the last element, and IREE takes that for an empty slice")
    for call, index in written_arguments(explorer):
        if not _is_private(explorer, call.operand(index)):
            yield Miscompile(call, f"the callee writes its argument {index}, and IREE may let other values share that")
    yield from _reordered_accesses(explorer)
    yield from _folded_stores(explorer)
    yield from _merged_operands(explorer)


# torch's indices


def unwrapped_indices(explorer: Explorer) -> Iterator[tuple[Op, int, int]]:
    """The ops whose index may be negative, each with the operands that give the axis and the index.

    IREE makes a slice from `index` to `index + length` of them, which is empty if that end is 0.
    """
    for op in explorer.ops(*_TORCH_INDICES):
        axis, index = _TORCH_INDICES[op.name]
        if (number := _torch_number(op.operand(index))) is None or number < 0:
            yield op, axis, index


def _reaches_the_end(op: Op, index: int) -> bool:
    length = _torch_number(op.operand(index + 1)) if index + 1 < len(op.operands) else 1
    return length is None or _torch_number(op.operand(index)) == -length


def _torch_number(value: Value) -> int | None:
    return value.home.attribute("value") if value.home.name == "torch.constant.int" else None


# Imported functions


def written_arguments(explorer: Explorer) -> Iterator[tuple[Op, int]]:
    """Each call of an imported function, with each tensor operand that the function declares that it overwrites."""
    for function in explorer.with_role(Role.FUNCTION):
        for index, attributes in enumerate(() if function.has_body else function.attribute("arg_attrs", ())):
            if "iree.abi.output" in attributes or "iree.abi.consume" in attributes:
                calls = explorer.calls_to(function)
                yield from ((call, index) for call in calls if call.operand(index).type.text.startswith("tensor"))


def _is_private(explorer: Explorer, value: Value) -> bool:
    """Whether it is plain to see that nothing else has the buffer. Equal ops count as one, as IREE merges them."""
    op = value.defining_op
    if op is None or len(value.uses) > 1 or value.uses[0][0].block is not op.block or op.name in GLOBAL_LOADS:
        return False
    twins = (each for each in explorer.ops(op.name) if each is not op and each.function is op.function)
    is_unique = not any(each.operands == op.operands and each.result.type is value.type for each in twins)
    return is_unique and "constant" not in op.name


# Globals


def may_change(explorer: Explorer, access: Op) -> bool:
    """Whether the global that an op loads or stores is mutable, or is not known."""
    symbol = access.attribute("global")
    declaration = explorer.lookup(access, symbol) if symbol else None
    return declaration is None or bool(declaration.attribute("is_mutable"))


def with_calls(explorer: Explorer, ops: Iterable[Op]) -> list[Op]:
    """`ops`, and the calls that lead to them."""
    return list(reachable(ops, lambda op: explorer.calls_to(op.function) if op.function else ()))


def _accesses(explorer: Explorer, names: Sequence[str]) -> dict[object, list[Op]]:
    """For each global that may change, the ops of these names that use it."""
    found = defaultdict(list)
    for op in explorer.ops(*names):
        if op.function and may_change(explorer, op):
            found[op.attribute("global") or op.attribute("name")].append(op)
    return found


def _reordered_accesses(explorer: Explorer) -> Iterator[Miscompile]:
    """IREE moves a block's loads to its start and its stores to its end, past the regions of other ops."""
    loads, stores = _accesses(explorer, GLOBAL_LOADS), _accesses(explorer, GLOBAL_STORES)
    for name, own in stores.items():
        writing, using = (_around(with_calls(explorer, ops)) for ops in (own, [*own, *loads[name]]))
        for load in loads[name]:
            if any(op.index < load.index for op in writing.get(load.block, ())):
                yield Miscompile(load, "IREE may move this load ahead of a loop or a branch that stores to the global")
        for store in own:
            if any(op.index > store.index for op in using.get(store.block, ())):
                yield Miscompile(store, "IREE may move this store past a loop or a branch that uses the global")


def _around(ops: Iterable[Op]) -> dict[Block | None, set[Op]]:
    """For each block, its loops and branches that hold one of `ops`."""
    found = defaultdict(set)
    for op in ops:
        for outer in op.ancestors:
            if outer.function not in (None, outer):
                found[outer.block].add(outer)
    return found


def _folded_stores(explorer: Explorer) -> Iterator[Miscompile]:
    """IREE goes by the stored value, and overlooks when it was loaded and what the global held before."""
    for name, stores in _accesses(explorer, GLOBAL_STORES).items():
        writers = with_calls(explorer, stores)
        makers = [store.operand(0).home for store in stores]
        for store, load in zip(stores, makers, strict=True):
            is_put_back = load.name in GLOBAL_LOADS and load.attribute("global") == name
            if is_put_back and any(load.index < each.index < store.index for each in writers):
                yield Miscompile(
                    store, "IREE drops this store of a loaded value, although the global has changed since"
                )
        if any(store.function and store.function.symbol is None for store in stores):  # an initializer sets it
            continue
        copied = {each.attribute("global") if each.name in GLOBAL_LOADS else name for each in makers}
        if len(copied) == 1 and name not in copied and may_change(explorer, makers[0]):
            yield Miscompile(stores[0], "IREE may merge this global with the one whose earlier value it keeps")
        declaration = explorer.target(stores[0])
        constants = {each.attributes["value"] if each.name == "arith.constant" else None for each in makers}
        if declaration and "initial_value" not in declaration.attributes and len(constants) == 1 and all(constants):
            yield Miscompile(stores[0], "IREE gives the global this value from the start, as no other is stored")


# Calls


def may_not_be_inlined(explorer: Explorer, function: Op) -> bool:
    """Several blocks do not fit into the region of a loop or a branch.

    A public function counts too, as IREE makes it the private callee of a wrapper.
    """
    if len(function.regions[0]) > 1 and explorer.calls_to(function):
        return True
    attributes = function.attributes.items() if function.has_body else ()
    return any(name in _AGAINST_INLINING or "inline.never" in str(value) for name, value in attributes)


def returns_of(explorer: Explorer, function: Op) -> list[Op]:
    return [block.ops[-1] for block in function.regions[0] if explorer.role(block.ops[-1]) is Role.RETURN]


def _merged_operands(explorer: Explorer) -> Iterator[Miscompile]:
    """IREE merges two parameters or results that are one value at some calls or returns, though not at all of them."""
    for function in explorer.ops("util.func", "func.func"):
        if not may_not_be_inlined(explorer, function):
            continue
        for ops, noun in ((explorer.calls_to(function), "parameters"), (returns_of(explorer, function), "results")):
            pairs = {op: _equal_operands(op) for op in ops}
            for op, own in pairs.items():
                if any(not own <= others for others in pairs.values()):
                    yield Miscompile(op, f"this gives one value for two {noun}, and IREE may merge them everywhere")


def _equal_operands(op: Op) -> set[tuple[int, int]]:
    places = defaultdict(list)
    for index, value in enumerate(op.operands):
        places[value].append(index)
    return {pair for indices in places.values() for pair in combinations(indices, 2)}
