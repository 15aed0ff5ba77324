"""What the device code of a dispatch does with its bindings. Ask with `facts.with_executables()`.

kernel = kernel_of(facts, dispatch)
kernel.can_write_over(0, 1)  # whether the result may take the place of the operand
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from analyses.alignment import Alignment
from analyses.target import target_of
from dfx import Facts
from dfx.dialects import stream
from dfx.graphs import reachable
from dfx.ir import Op, Type, Value

__all__ = ["Kernel", "kernel_of", "misaligned_bindings", "misfused_reductions", "needed_alignment", "tensor_in"]

_EXECUTABLE, _ENTRY_POINT, _SUBSPAN = "stream.executable", "stream.executable.export", "stream.binding.subspan"
LOAD, STORE = "iree_tensor_ext.dispatch.tensor.load", "iree_tensor_ext.dispatch.tensor.store"
_GENERIC, _FILL, _SOFTMAX = "linalg.generic", "linalg.fill", "linalg.softmax"
_SCATTER, _SORT, _INSERT = "iree_linalg_ext.scatter", "iree_linalg_ext.sort", "tensor.insert_slice"
_RESHAPES = ("tensor.cast", "tensor.collapse_shape", "tensor.expand_shape")
_STRUCTURED = ("linalg", "iree_linalg_ext")
_DYNAMIC = -1 << 63
_Use = tuple[Op, int]


@dataclass(frozen=True, kw_only=True, eq=False)
class Kernel:
    executable: Op
    export: Op
    function: Op
    bindings: Sequence[Value]
    """The function's parameters for the resources of a dispatch, in their order."""

    def subspan(self, binding: int) -> Op | None:
        """The op that makes a tensor of a binding, if there is just one."""
        uses = self.bindings[binding].uses if binding < len(self.bindings) else ()
        return uses[0][0] if len(uses) == 1 and uses[0][0].name == _SUBSPAN else None

    def only_writes(self, binding: int) -> bool:
        """Whether it stores a whole tensor there, and loads nothing."""
        return (store := self._only_access(binding, STORE)) is not None and _is_whole(store.operand(0), store)

    def partial_loads(self, binding: int) -> list[Op]:
        """The loads of slices, if those are its only accesses to the binding."""
        users = [op for op, _ in subspan.result.uses] if (subspan := self.subspan(binding)) else []
        is_partial = all(op.name == LOAD and not _is_whole(op.result, op) for op in users)
        return sorted(users, key=lambda op: op.index) if is_partial else []

    def can_write_over(self, read: int, written: int, *, within_rows: bool = False) -> bool:
        """Whether the two bindings may be one, as each element is read only by the work that stores in its place.

        `within_rows` also accepts a reduction of the same tensor, which is right only as IREE happens to tile it.
        """
        load, store = self._only_access(read, LOAD), self._only_access(written, STORE)
        if not (load and store and _is_whole(load.result, load) and _is_whole(store.operand(0), store)):
            return False
        old, new = load.result, store.operand(0)
        dimensions = load.operand(0).home.operands[1:], store.operand(1).home.operands[1:]
        if old.type is not new.type or "," in old.type.text or dimensions[0] != dimensions[1]:
            return False
        return all(
            _maps_in_place(user, index, new) if user is new.home else within_rows and user.name == _GENERIC
            for user, index in old.uses
        )

    def racing_reads(self, binding: int) -> list[_Use]:
        """The uses of loads from `binding` that may see elements which other work of the dispatch has overwritten.

        IREE gives a tensor that a dispatch both reads and updates one binding, whichever parts those are, as in
        `x.at[i : i + 4].set(x[1:5])`. The workgroups run in any order. So a read is safe only if it misses all that is
        stored, or if each element that it reads goes nowhere but into its own place.
        """
        users = [op for op, _ in subspan.result.uses] if (subspan := self.subspan(binding)) else []
        stores, found = [op for op in users if op.name == STORE], []
        for load in (op for op in users if op.name == LOAD):
            if rivals := [store for store in stores if not any(map(_are_apart, _axes(load), _axes(store)))]:
                is_aligned = all(all(map(_are_same_or_apart, _axes(load), _axes(store))) for store in rivals)
                found += [use for use in load.result.uses if not (is_aligned and _stays_in_place(use))]
        return found

    def replaced_layer(self) -> int | None:
        """The `i` of `whole[i] = part`, if that is all that it does, with `part` and `whole` as its two bindings."""
        ops = [op for op in self.function.regions[0][0].ops[:-1] if op.name != _SUBSPAN and op.operands]
        if [op.name for op in ops] != [LOAD, LOAD, _SCATTER, STORE] or len(ops[2].operands) != 3:
            return None
        scatter, store = ops[2:]
        (part, indices, whole), body = scatter.operands, scatter.regions[0][0]
        overwrites = len(body.ops) == 1 and body.ops[0].operand(0) is body.arguments[0]
        is_one_layer = tuple(part.type.shape or ()) == (1, *(whole.type.shape or ())[1:])
        loaded = [each for each in (part, whole) if each.home.name == LOAD and _is_whole(each, each.home)]
        places = [each.home.operand(0).home for each in loaded]
        if not (overwrites and is_one_layer and places == [self.subspan(0), self.subspan(1)]):
            return None
        if store.operands[:2] != (scatter.result, places[1].result) or scatter.attribute("dimension_map") != (0,):
            return None
        index = re.fullmatch(r"dense<(\d+)> : tensor<1(x1)?xi\d+>", str(indices.home.attributes.get("value")))
        return int(index[1]) if index and _is_whole(scatter.result, store) else None

    def _only_access(self, binding: int, name: str) -> Op | None:
        uses = subspan.result.uses if (subspan := self.subspan(binding)) else ()
        return uses[0][0] if len(uses) == 1 and uses[0][0].name == name else None


def kernel_of(facts: Facts, dispatch: Op) -> Kernel | None:
    """None if it is no dispatch, has several entry points, or its code cannot be seen."""
    symbols = dispatch.attribute("entry_points", ())
    return facts.shared(_kernels).get(symbols[0].path) if len(symbols) == 1 else None


def _kernels(facts: Facts) -> dict[tuple[str | None, ...], Kernel]:
    found: dict[tuple[str | None, ...], Kernel] = {}
    for executable in facts.program.ops(_EXECUTABLE):
        members = executable.walk()
        functions = {op.symbol: op for op in members if op.function is op and op.has_body}
        exports = [op for op in members if op.name == _ENTRY_POINT]
        if len(exports) == 1 and (function := functions.get(exports[0].attribute("function_ref").path[0])):
            bindings = [each for each in function.regions[0][0].arguments if each.type.text == "!stream.binding"]
            kernel = Kernel(executable=executable, export=exports[0], function=function, bindings=bindings)
            found[executable.symbol, exports[0].symbol] = kernel
    return found


def tensor_in(facts: Facts, subspan: Op | None) -> Type | None:
    """The type of the tensor that a subspan finds in its binding, without its encoding."""
    found = subspan and subspan.results and re.search(r":(tensor<[\w?]*(<\w+>)?)", subspan.results[0].type.text)
    return facts.program.type(f"{found[1]}>") if found else None


def _is_whole(tensor: Value, access: Op) -> bool:
    """Whether a load or a store of `tensor` covers all of its binding."""
    binding = access.operand(1 if access.name == STORE else 0)
    if not binding.type.text.endswith(f":{tensor.type.text}>"):
        return False
    axes = list(_axes(access))
    dynamic_sizes = [axis.size for axis in axes if isinstance(axis.size, Value)]
    is_plain = all(axis.offset == 0 and axis.stride == 1 for axis in axes)
    return is_plain and dynamic_sizes == list(binding.home.operands[2:])


def _maps_in_place(op: Op, index: int, result: Value) -> bool:
    """Whether each element of an operand is needed only for the element of `result` in the same place."""
    if op.name != _GENERIC:
        return (op.name == _SOFTMAX and index == 0) or (op.name == _SORT and index == result.index)
    maps, inputs = op.attributes["indexing_maps"].parts, len(op.segment(0))
    assert isinstance(maps, tuple)
    return not _is_reduction(op) and index < inputs and maps[index] == maps[inputs + result.index]


# Races within a dispatch


class _Axis(NamedTuple):
    """What a load or a store takes of one dimension."""

    offset: int | Value
    size: int | Value
    stride: int | Value


def _axes(access: Op) -> Iterator[_Axis]:
    first, lists = len(access.attribute("operandSegmentSizes")) - 3, []
    for segment, name in enumerate(("offsets", "sizes", "strides"), first):
        dynamic = map(access.operand, access.segment(segment))
        lists.append([next(dynamic) if each == _DYNAMIC else each for each in access.attribute(f"static_{name}")])
    return map(_Axis, *lists)


def _are_apart(a: _Axis, b: _Axis) -> bool:
    return _ends_before(a, b) or _ends_before(b, a)


def _ends_before(a: _Axis, b: _Axis) -> bool:
    match a, b.offset:
        case (int(offset), int(size), int(stride)), int(other):
            return offset + (size - 1) * stride < other
    return False


def _are_same_or_apart(a: _Axis, b: _Axis) -> bool:
    return a == b or a.size == b.size == 1


def _stays_in_place(use: _Use) -> bool:
    """Whether all that is computed from this operand has each element where the operand has it."""

    def onward(each: _Use) -> list[_Use]:
        return [later for result in each[0].results for later in result.uses]

    return _is_destination(*use) or all(_keeps_places(*each) for each in reachable([use], onward))


def _keeps_places(op: Op, index: int) -> bool:
    if op.name == _GENERIC and not _is_destination(op, index):
        return all(_maps_in_place(op, index, result) for result in op.results)
    is_elementwise = op.dialect == "arith"  # such as the casts around a tensor of booleans
    return is_elementwise or op.name in (STORE, *_RESHAPES) or _is_destination(op, index)


def _is_destination(op: Op, index: int) -> bool:
    """Whether the op updates this operand in place by design, as a scatter or a sort does."""
    if op.name == _INSERT:
        return index == 1
    return op.dialect in _STRUCTURED and index >= len(op.operands) - len(op.results)


# Fusion


def misfused_reductions(ops: Iterable[Op], *, on_vulkan: bool = False) -> Iterator[Op]:
    """The reductions of a kernel that IREE gets wrong. Among ops that it has yet to fuse, those that it may.

    The workgroups of a dispatch each compute one tile of a reduction, and then the same tile of its readers. A reader
    that takes the result through two indexing maps, as `s[:, None] + s[None, :]` does, also needs the tiles of other
    workgroups. IREE fuses such a reader all the same.

    On Vulkan the readers get the tile sizes of the reduction by position. So a reader is also wrong if it broadcasts
    the result along any but its last axes, as `x - x.mean(0)` does.
    """
    return (op for op in ops if _is_reduction(op) and any(_is_misread(each, on_vulkan) for each in op.results))


def _is_reduction(op: Op) -> bool:
    """Whether IREE may make it the root of a dispatch: a reduction, a contraction, a softmax and the like."""
    if op.name == _GENERIC:
        return "reduction" in str(op.attributes["iterator_types"])
    return op.dialect in _STRUCTURED and op.name != _FILL and any(result.type.shape for result in op.results)


def _is_misread(source: Value, on_vulkan: bool) -> bool:
    def readers(op: Op) -> list[Op]:
        """The ops that can be fused after it. A further reduction is the last of them."""
        results = op.results if op is source.home or not _is_reduction(op) else ()
        return [user for result in results for user, _ in result.uses if user.name in (_GENERIC, *_RESHAPES)]

    # For each axis of `source`, the number of the axis that it has become in a value, or else what hides that.
    axes: dict[Value, tuple[object, ...]] = {source: tuple(range(len(source.type.shape or ())))}
    for op in sorted(reachable([source.home], readers), key=lambda op: op.index):
        if not any(operand in axes for operand in op.operands):
            continue
        if op.name in _RESHAPES:  # its axes are not followed, and so agree with no others
            axes[op.result] = (op,) * len(axes[source])
            continue
        maps = [_results_of(each) for each in op.attributes["indexing_maps"].parts or ()]
        readings = {
            tuple(indices[axis] if isinstance(axis, int) else axis for axis in axes[operand])
            for operand, indices in zip(op.operands, maps, strict=True)
            if operand in axes
        }
        if len(readings) > 1:
            return True
        (loops,) = readings
        for result, indices in zip(() if _is_reduction(op) else op.results, maps[len(op.segment(0)) :], strict=False):
            axes[result] = tuple(indices.index(loop) if loop in indices else loop for loop in loops)
            if on_vulkan and 0 < len(loops) < len(indices) and axes[result] != axes[source]:
                return True
    return False


def _results_of(affine_map: object) -> list[object]:
    """Such as `["d1", "d0"]`."""
    return list(re.findall(r"[^,\s][^,]*", str(affine_map).partition("-> (")[2].removesuffix(")>")))


# Offsets


def needed_alignment(facts: Facts, op: Op, operand: int) -> int:
    """What the offset must be a multiple of, at which `op` takes the resource that is this operand."""
    if op.name in (stream.Copy.name, stream.CmdCopy.name):
        return 1
    target, element = target_of(facts, op), None
    if target.adds_offsets_exactly and (fill := stream.CmdFill.match(op)):
        element = fill.value.type
    elif target.adds_offsets_exactly and (kernel := kernel_of(facts, op)):
        tensor = tensor_in(facts, kernel.subspan(stream.bindings_of(op)[operand].number))
        element = tensor and tensor.element
    return (element and element.byte_size) or target.offset_alignment


def misaligned_bindings(facts: Facts) -> Iterator[tuple[Op, int]]:
    """Each dispatch with a binding whose offset is not proved to be aligned, with the alignment that it needs."""
    for op in facts.explorer.ops(stream.Dispatch.name, stream.CmdDispatch.name):
        if op.attribute("entry_points")[0].path[0].startswith("__builtin_"):  # IREE's own, which work on scalars
            continue
        for operand, binding in stream.bindings_of(op).items():
            found = facts[Alignment, binding["offset"]]
            if found < target_of(facts, op).offset_alignment and found < (
                needed := needed_alignment(facts, op, operand)
            ):
                yield op, needed
                break
