"""The places in a program that IREE is known to compile wrongly.

    for fault in in_model(facts):
        print(fault.op.source, fault.message)

`dfx memory` warns of them, as it describes IREE's module, and `dfx compile` has a workaround for each.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

from analyses.alignment import Alignment
from analyses.formulas import formula_of
from analyses.globals import GlobalAccess, GlobalAccesses, direct_accesses
from analyses.kernels import kernel_of, misaligned_bindings, misfused_reductions, tensor_in
from analyses.ranges import trips_of
from analyses.storage import (
    Handles,
    Origins,
    Overwrite,
    declared_type,
    is_handle,
    later_uses,
    overwrites,
    shared_results,
)
from analyses.target import target_of
from dfx import Facts
from dfx.dialects import FlowKind, Node, Role, stream
from dfx.explorer import Explorer
from dfx.graphs import reachable, shortest_path
from dfx.ir import Op, Value

__all__ = [
    "Miscompile",
    "emulated_arithmetic",
    "emulated_bindings",
    "in_commands",
    "in_model",
    "in_regions",
    "may_not_be_inlined",
    "misplaced_transients",
    "offset_loads",
    "partial_words",
    "replayed_regions",
    "reshaped_storage",
    "unsynchronized_reads",
    "unwrapped_index_tensors",
    "unwrapped_indices",
    "widened_vectors",
    "written_arguments",
    "wrong_in_place",
]

_TORCH_NUMBER, _TORCH_LIST = "torch.constant.int", "torch.prim.ListConstruct"
_TORCH_PUTS = [
    "torch.aten.index_put",
    "torch.aten.index_put_",
    "torch.aten.index_put.hacked_twin",
    "torch.aten.index_put_.hacked_twin",
    "torch.aten._index_put_impl",
    "torch.aten._index_put_impl_",
    "torch.aten._unsafe_index_put.hacked_twin",
]
_TORCH_INDICES = {"torch.aten.select_scatter": (2, 3), "torch.aten.narrow": (1, 2)}
"""For each op, the operands that give its axis and its index."""
_READ_ALL_BITS = frozenset(
    f"arith.{name}"
    for name in """ceildivsi ceildivui cmpi divsi divui floordivsi maxsi maxui minsi minui remsi remui shrsi shrui
    sitofp uitofp""".split()  # noqa: SIM905
)
"""The integer ops whose low bits depend on the high bits of their operands."""
_NARROW_VECTOR = re.compile(r"vector<\d+x(i1|i8|i16|f16|bf16)>")
_AGAINST_INLINING = ("noinline", "no_inline", "stream.affinity")
_INLINED_DIALECTS = frozenset(
    """affine arith bufferization builtin cf chlo complex flow func hal index iree_encoding iree_linalg_ext
    iree_tensor_ext linalg math memref ml_program quant scf shape stablehlo stream tensor tm_tensor torch torch_c tosa
    ub util vector vhlo""".split()  # noqa: SIM905
)
"""Those whose ops IREE inlines, or has lowered before it inlines."""


class Miscompile(NamedTuple):
    op: Op
    message: str
    needed_at: Op | None = None
    """For a write that destroys a value, an op that still needs it."""
    argument: int | None = None
    """For a write that destroys an argument, its index."""


# In the model


def in_model(facts: Facts) -> Iterator[Miscompile]:
    """What IREE's front end will get wrong."""
    for op, _, index in unwrapped_indices(facts):
        if _torch_number(op.operand(index)) is not None and _reaches_the_end(op, index):
            yield Miscompile(op, "this counts back to the last element, and IREE takes that for an empty slice")
    for op, place, _ in unwrapped_index_tensors(facts):
        if re.search(r"dense<[^>]*-\d", str(op.operand(1).home.operand(place).home.attributes.get("value"))):
            yield Miscompile(op, "this has a negative index, and IREE does not count that from the end")
    for call, index in written_arguments(facts):
        if not _is_unshared(facts, call.operand(index)):
            yield Miscompile(call, f"the callee writes its argument {index}, and IREE may let other values share that")
    yield from _reordered_accesses(facts)
    yield from _folded_stores(facts)
    yield from _merged_operands(facts)


def unwrapped_indices(facts: Facts) -> Iterator[tuple[Op, int, int]]:
    """torch's ops whose index may be negative, each with the operands that give the axis and the index.

    IREE makes a slice from `index` to `index + length` of them, which is empty if that end is 0.
    """
    for op in facts.explorer.ops(*_TORCH_INDICES):
        axis, index = _TORCH_INDICES[op.name]
        if (number := _torch_number(op.operand(index))) is None or number < 0:
            yield op, axis, index


def unwrapped_index_tensors(facts: Facts) -> Iterator[tuple[Op, int, int]]:
    """Each `index_put` of torch with each of its tensors of signed indices: its place in the list, and its axis.

    IREE does not count a negative one from the end, and so writes out of bounds.
    """
    for op in facts.explorer.ops(*_TORCH_PUTS):
        axis, listed = 0, op.operand(1).home
        for place, index in enumerate(listed.operands if listed.name == _TORCH_LIST else ()):
            if re.search(r",si\d+>$", index.type.text):
                yield op, place, axis
            mask = re.search(r"\[(.*)\],(i1|ui8)>$", index.type.text)  # which stands for as many axes as it has
            axis += len(mask[1].split(",")) if mask else 1


def _reaches_the_end(op: Op, index: int) -> bool:
    length = _torch_number(op.operand(index + 1)) if index + 1 < len(op.operands) else 1
    return length is None or _torch_number(op.operand(index)) == -length


def _torch_number(value: Value) -> int | None:
    return value.home.attribute("value") if value.home.name == _TORCH_NUMBER else None


def written_arguments(facts: Facts) -> Iterator[tuple[Op, int]]:
    """Each call of an imported function, with each tensor operand that the function declares that it overwrites."""
    for function in facts.explorer.with_role(Role.FUNCTION):
        for index, attributes in enumerate(() if function.has_body else function.attribute("arg_attrs", ())):
            if "iree.abi.output" in attributes or "iree.abi.consume" in attributes:
                calls = facts.explorer.calls_to(function)
                yield from ((call, index) for call in calls if call.operand(index).type.text.startswith("tensor"))


def _is_unshared(facts: Facts, value: Value) -> bool:
    """Whether it is plain to see that nothing else has the buffer. Equal ops count as one, as IREE merges them."""
    op = value.defining_op
    if op is None or len(value.uses) > 1 or value.uses[0][0].block is not op.block:
        return False
    twins = (each for each in facts.explorer.ops(op.name) if each is not op and each.function is op.function)
    is_unique = not any(each.operands == op.operands and each.result.type is value.type for each in twins)
    return is_unique and "constant" not in op.name and op not in facts.shared(direct_accesses)


def _reordered_accesses(facts: Facts) -> Iterator[Miscompile]:
    """IREE moves a block's loads to its start and its stores to its end, past the regions of other ops."""
    accesses, with_regions = facts.shared(direct_accesses), defaultdict(list)
    for op in GlobalAccesses.positions(facts):
        if isinstance(op, Op) and op.regions and op.function is not op:
            with_regions[op.block].append(op)
    for op, (symbol, is_store, may_change) in accesses.items():
        load, store = GlobalAccess(symbol, False), GlobalAccess(symbol, True)
        for other in with_regions[op.block] if may_change else ():
            inside = facts[GlobalAccesses, other]
            if is_store and other.index > op.index and (load in inside or store in inside):
                yield Miscompile(op, "IREE may move this store past a loop or a branch that uses the global")
            elif not is_store and other.index < op.index and store in inside:
                yield Miscompile(op, "IREE may move this load ahead of a loop or a branch that stores to the global")


def _folded_stores(facts: Facts) -> Iterator[Miscompile]:
    """IREE goes by the stored value, and overlooks when it was loaded and what the global held before."""
    explorer, accesses, by_symbol = facts.explorer, facts.shared(direct_accesses), defaultdict(list)
    for op, access in accesses.items():
        if access.is_store and access.may_change:
            by_symbol[access.symbol].append(op)
    for symbol, stores in by_symbol.items():
        writers = explorer.call_graph.with_calls(stores)
        makers = [store.operand(0).home for store in stores]
        for store, load in zip(stores, makers, strict=True):
            is_put_back = accesses.get(load) == GlobalAccess(symbol, False)
            if is_put_back and any(load.index < each.index < store.index for each in writers):
                yield Miscompile(
                    store, "IREE drops this store of a loaded value, although the global has changed since"
                )
        if any(store.function and store.function.symbol is None for store in stores):  # an initializer sets it
            continue
        copied, *others = {accesses.get(each) for each in makers}
        if copied and not others and copied.symbol != symbol and copied.may_change:
            yield Miscompile(stores[0], "IREE may merge this global with the one whose earlier value it keeps")
        declaration = explorer.target(stores[0])
        constant, *different = {each.attributes.get(explorer.row(each).constant) for each in makers}
        if declaration and "initial_value" not in declaration.attributes and constant and not different:
            yield Miscompile(stores[0], "IREE gives the global this value from the start, as no other is stored")


def may_not_be_inlined(facts: Facts, function: Op) -> bool:
    """Whether IREE may leave calls of a function. A public one counts, as IREE makes it the callee of a wrapper."""
    if not function.has_body or function.symbol is None or function.dialect not in ("func", "util"):
        return False
    if len(function.regions[0]) > 1 and facts.explorer.calls_to(function):  # they do not fit into a loop's region
        return True
    if any(name in _AGAINST_INLINING or "inline.never" in str(value) for name, value in function.attributes.items()):
        return True
    return any(op.dialect not in _INLINED_DIALECTS for op in function.walk())


def _merged_operands(facts: Facts) -> Iterator[Miscompile]:
    """IREE merges two parameters or results that are one value at some calls or returns, though not at all of them."""
    explorer = facts.explorer
    for function in explorer.with_role(Role.FUNCTION):
        if not may_not_be_inlined(facts, function):
            continue
        returns = [segment.ops[-1] for segment in explorer.control_flow.exits(function)]
        for ops, noun in ((explorer.calls_to(function), "parameters"), (returns, "results")):
            pairs = {op: _equal_operands(op) for op in ops}
            for op, own in pairs.items():
                if any(not own <= others for others in pairs.values()):
                    yield Miscompile(op, f"this gives one value for two {noun}, and IREE may merge them everywhere")


def _equal_operands(op: Op) -> set[tuple[int, int]]:
    places = defaultdict(list)
    for index, value in enumerate(op.operands):
        places[value].append(index)
    return {pair for indices in places.values() for pair in combinations(indices, 2)}


# In `stream.async` ops. These need `facts.with_executables()`.


def in_regions(facts: Facts) -> Iterator[Miscompile]:
    """What IREE has got wrong by the time that it has placed its copies and formed execution regions."""
    yield from wrong_in_place(facts)
    for op, needed in misaligned_bindings(facts):
        yield Miscompile(
            op, f"this binds a buffer at an offset that may be no multiple of {needed}, as the target needs"
        )
    for each in reshaped_storage(facts):
        yield Miscompile(each.op, "IREE returns the result in this storage with the storage's shape, and not its own")
    for dispatch in stream.Dispatch.all(facts.explorer):
        if partial_words(facts, dispatch):
            yield Miscompile(
                dispatch.op, "the target emulates narrow elements, and may lose those in a last partial word"
            )
        if emulated_arithmetic(facts, dispatch.op):
            yield Miscompile(dispatch.op, "the target emulates narrow integers, and IREE does not wrap them")
    for result in shared_results(facts):
        if result.can_be_donated:
            yield Miscompile(result.end, f"result {result.operand} {result.reason}, so it is not safe to donate")


def wrong_in_place(facts: Facts) -> Iterator[Miscompile]:
    """The writes that destroy something, and the kernels that race with themselves."""
    for overwrite in overwrites(facts):
        if not _is_harmless(facts, overwrite):
            op, message = overwrite.op, f"this is computed in place, and the buffer {overwrite.reason}"
            if _is_copy(op) and not overwrite.holders:
                message = "this may be copied onto itself, and IREE's runtime then fails the call"
            needed_at = overwrite.witness if overwrite.holders else None
            yield Miscompile(_nearest_with_a_line(facts, op), message, needed_at, overwrite.argument)
    for dispatch in stream.Dispatch.all(facts.explorer):
        op, kernel = dispatch.op, kernel_of(facts, dispatch.op)
        if kernel and any(map(kernel.racing_reads, range(len(dispatch.argument_sizes)))):
            yield Miscompile(op, "this is computed in place, and may overwrite elements that it has yet to read")
        if kernel and any(misfused_reductions(kernel.function.walk(), on_vulkan=target_of(facts, op).is_vulkan)):
            problem = "this is fused with a reduction, but needs more of its result than each workgroup computes"
            yield Miscompile(op, problem)


def reshaped_storage(facts: Facts) -> Iterator[stream.Import]:
    """The imports by which an asynchronous function takes an argument as storage for a result of another shape.

    With no wait between them, IREE folds the result's export of such an import to the argument itself.
    """
    for each in stream.Import.all(facts.explorer):
        view, function = each.buffer, each.op.function
        if not (each.is_donated and function and view.home is function and view.type.text == "!hal.buffer_view"):
            continue
        is_asynchronous = any(argument.type.text == "!hal.fence" for argument in view.block.arguments)
        declared = declared_type(facts, function, view.index, is_result=False)
        has_own_dims = all((dim := stream.Dim.match(size.defining_op)) and dim.view is view for size in each.dims)
        if is_asynchronous and not ((has_own_dims or _has_checked_dims(each)) and declared in (None, each.tensor_type)):
            yield each


def _has_checked_dims(imported: stream.Import) -> bool:
    """Whether each call checks that the buffer view has the dynamic dimensions with which it is imported."""
    shape = imported.tensor_type.shape or ()
    for op, _ in imported.buffer.uses:
        # The check takes the view, its element type and its encoding, and then its dimensions.
        if op.name == "hal.buffer_view.assert" and op.block is imported.buffer.block:
            dynamic = [size for size, static in zip(op.operands[3:], shape, strict=False) if static is None]
            if len(op.operands[3:]) == len(shape) and dynamic == list(imported.dims):
                return True
    return False


def partial_words(facts: Facts, dispatch: stream.Dispatch) -> list[int]:
    """The bindings that may end within a word, and that the kernel reaches by whole words. Results count last.

    An access past the end of a binding may be dropped, and with it the elements in that word.
    """
    word, kernel = target_of(facts, dispatch.op).least_access, kernel_of(facts, dispatch.op)
    if word == 1 or kernel is None:
        return []
    results = zip(dispatch.op.results, dispatch.result_sizes, strict=False)
    lengths = [*dispatch.argument_lengths, *(size for result, size in results if not facts.explorer.flows_to(result))]
    tensors = (tensor_in(facts, kernel.subspan(number)) for number in range(len(lengths)))
    is_narrow = [bool(each and each.element and (each.element.byte_size or word) < word) for each in tensors]
    return [number for number, length in enumerate(lengths) if is_narrow[number] and facts[Alignment, length] < word]


def emulated_arithmetic(facts: Facts, dispatch: Op) -> list[Op]:
    """The ops of its kernel that compare, divide or convert integers which are narrower than any that the target has.

    IREE keeps those in 32-bit registers and does not wrap them, so the bits above them can be anything.
    """
    least, kernel = target_of(facts, dispatch).least_integer, kernel_of(facts, dispatch)
    if least == 8 or kernel is None:
        return []
    narrow = [f"i{bits}" for bits in (8, 16) if bits < least]
    return [op for op in kernel.function.walk() if op.name in _READ_ALL_BITS and op.operand(0).type.text in narrow]


def emulated_bindings(facts: Facts) -> Iterator[Op]:
    """The dispatches with a tensor whose elements are narrower than the target can load."""
    for op in facts.explorer.ops(stream.Dispatch.name):
        if (word := target_of(facts, op).least_access) > 1 and (kernel := kernel_of(facts, op)):
            tensors = (tensor_in(facts, kernel.subspan(number)) for number in range(len(kernel.bindings)))
            if any(each and each.element and (each.element.byte_size or word) < word for each in tensors):
                yield op


def widened_vectors(facts: Facts) -> Iterator[Op]:
    """In a kernel that is about to become SPIR-V, the arithmetic on vectors of narrow elements from or for a binding.

    Where it emulates those elements, IREE loads and stores a whole word for each of them.
    """

    def has_one(values: Iterable[Value], prefix: str) -> bool:
        return any(each.type.text.startswith(prefix) and _NARROW_VECTOR.search(each.type.text) for each in values)

    for op in facts.program.ops() if has_one(facts.program.values(), "memref") else ():
        if op.dialect == "arith" and op.operands and has_one((*op.operands, *op.results), "vector"):
            yield op


def unsynchronized_reads(facts: Facts) -> Iterator[Op]:
    """In such a kernel, the loads of what other threads store into workgroup memory, if it has no barrier at all.

    IREE makes that of a small matmul into which it has fused the extension of an operand.
    """
    if any("barrier" in name for name in facts.program.op_names()):
        return
    for buffer in (each for each in facts.program.values() if "storage_class<Workgroup>" in each.type.text):
        stored_at = [op.operands[index + 1 :] for op, index in buffer.uses if index == 1]
        for op, index in buffer.uses if stored_at else ():
            if index == 0 and op.results and len(op.operands) > 1 and op.operands[1:] not in stored_at:
                yield op


def _is_copy(op: Op) -> bool:
    return op.name in (stream.Update.name, stream.Copy.name)


def _nearest_with_a_line(facts: Facts, op: Op) -> Op:
    """The write-back of a donated argument has no line of its own, so it takes that of the value that it writes."""

    def makers(user: Op) -> list[Op]:
        roots = (facts.shared(Handles).root(each) for each in reversed(user.operands) if is_handle(each))
        return [root.defining_op for root in roots if root.defining_op]

    return (shortest_path(op, makers, lambda each: each.source or each.location.line) or [op])[-1]


def _is_harmless(facts: Facts, overwrite: Overwrite) -> bool:
    """IREE ties a result to its target by making the dispatch take that target. Such an operand is not read, and the
    dispatch may read the same range through another operand if it works element by element.
    """
    handles, write = facts.shared(Handles), overwrite.write
    for holder in overwrite.holders:
        if not isinstance(holder, Value) or holder not in handles.uses_of or overwrite.argument is not None:
            return False
        if not all(_is_only_written(facts, use.op, use.operand) for use in later_uses(facts, holder, write.op)):
            return False
    if _is_copy(write.op):
        target = facts[Origins, write.value]
        sources = [origin for read in overwrite.reads for origin in facts[Origins, _last_carried(facts, read.value)]]
        return all(isinstance(each, Value) and each.defining_op and each not in target for each in sources)
    if not overwrite.reads or (kernel := kernel_of(facts, write.op)) is None or write.op.name != stream.Dispatch.name:
        return not overwrite.reads
    bindings = stream.bindings_of(write.op)
    return all(
        (read.start, read.length) == (write.start, write.length)
        and kernel.can_write_over(bindings[read.operand].number, bindings[write.operand].number, within_rows=True)
        for read in overwrite.reads
    )


def _last_carried(facts: Facts, value: Value) -> Value:
    """What a loop's result is, going back over the trips that are sure to run and that only hand it on."""
    root = facts.shared(Handles).root
    loop, result = root(value).home, root(value)
    if result.defining_op is not loop or not facts.explorer.row(loop).counters:
        return value
    body = loop.regions[0][0]
    for _ in range(min(trips_of(facts, loop).least, len(loop.results))):
        yielded = [flow.source for flow in facts.explorer.flows_to(result) if flow.op is body.ops[-1]]
        if len(yielded) != 1 or not isinstance(yielded[0], Value):
            break
        if (result := root(yielded[0])).owner is not body:
            return result
    return value


def _is_only_written(facts: Facts, op: Op, operand: int) -> bool:
    if op.name != stream.Dispatch.name or (kernel := kernel_of(facts, op)) is None:
        return False
    binding = stream.bindings_of(op)[operand]
    is_whole = formula_of(facts, binding["size"]) == formula_of(facts, binding["length"])
    return is_whole and kernel.only_writes(binding.number)


# In `stream.cmd` ops whose scratch memory is not yet laid out


def in_commands(facts: Facts) -> Iterator[Miscompile]:
    """What IREE will get wrong with parameters, the caller's transient storage, and command buffers."""
    for load in offset_loads(facts):
        yield Miscompile(load.op, "this loads a part of a parameter, and IREE's runtime may give its start instead")
    for op, reason in misplaced_transients(facts).items():
        yield Miscompile(op, reason)
    for op in replayed_regions(facts):
        yield Miscompile(
            op, "this only copies and fills, and Vulkan's driver repeats that on the buffers of the first call"
        )


def offset_loads(facts: Facts) -> Iterator[stream.CmdParameterLoad]:
    """The loads of a part of a parameter. Where IREE's runtime can map the parameter, it ignores the offset."""
    for load in stream.CmdParameterLoad.all(facts.explorer):
        if any(formula_of(facts, offset) != 0 for offset in load.key_offsets):
            yield load


def replayed_regions(facts: Facts) -> Iterator[Op]:
    """The regions for Vulkan that have no dispatch, and whose command buffer is kept from one call to the next."""
    for op in facts.explorer.ops(stream.CmdExecute.name):
        names = {each.name for each in op.walk()} if target_of(facts, op).is_vulkan else set()
        if len(names) > 2 and stream.CmdDispatch.name not in names and not op.attribute("once"):
            yield op


def misplaced_transients(facts: Facts) -> dict[Op, str]:
    """The allocations that IREE would put into the caller's transient storage, and that must not lie there.

    It takes each allocation that the timepoints lead back to, and gives it one place.
    """
    explorer, found = facts.explorer, {}
    for transients in stream.Transients.all(explorer):
        for op in _allocations_before(explorer, stream.timepoints_in(transients.op.operands)):
            if op.function is not transients.op.function:
                found[op] = "IREE puts this into the transient storage of another function, and then fails"
            elif op.function and op.block and op.block.parent is op.function and op.block.index:
                found[op] = "IREE fails on transient storage for an allocation after a branch"
    functions = {op.function for op in explorer.ops(stream.Transients.name)}
    for _, carried, kind, _, _ in explorer.flows if functions else ():
        if kind not in (FlowKind.REGION, FlowKind.BRANCH) or not isinstance(carried, Value) or carried.defining_op:
            continue
        if carried.function in functions and carried.home.dialect != "stream" and _repeats(explorer, carried):
            for each in facts[Origins, carried] if stream.lifetime_of(carried) == "transient" else ():
                if isinstance(each, Value) and each.home.name == stream.Alloca.name and _repeats(explorer, each):
                    found[each.home] = (
                        "a loop carries this to its next trip, and every trip gets the same transient storage"
                    )
    return dict(sorted(found.items(), key=lambda item: item[0].index))


def _allocations_before(explorer: Explorer, timepoints: Iterable[Node]) -> list[Op]:
    """The transient allocations that these timepoints wait for, also through calls and globals."""

    def earlier(node: Node) -> list[Node]:
        op = node.defining_op if isinstance(node, Value) else None
        return [*(flow.source for flow in explorer.flows_to(node)), *stream.timepoints_in(op.operands if op else ())]

    makers = (
        stream.Alloca.match(each.defining_op) for each in reachable(timepoints, earlier) if isinstance(each, Value)
    )
    return [each.op for each in makers if each and stream.lifetime_of(each.result) == "transient"]


def _repeats(explorer: Explorer, value: Value) -> bool:
    """Whether one call of its function may define it more than once."""
    blocks = [value.block, *(op.block for op in value.home.ancestors if op.block and op.function is not op)]
    return explorer.nesting.loop_around(value.block) is not None or any(map(explorer.dominance.on_cycle, blocks))
