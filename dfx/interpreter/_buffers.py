"""Allocations, loads and stores, globals, and the views of memrefs and pointers."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from dfx.interpreter._arithmetic import affine, mixed, numbers
from dfx.interpreter._control import segments
from dfx.interpreter._floats import plain, with_shadows
from dfx.interpreter._machine import Machine, as_held, runs
from dfx.interpreter._memory import View, as_pointer, contiguous, size_of
from dfx.interpreter._outcome import Trap, Unsupported
from dfx.ir import Op, Type

_LINALG_WITH_MAPS = ("linalg.generic", "linalg.matmul", "linalg.batch_matmul", "linalg.contract")


def _element(type: Type) -> str:
    if type.element is None or type.shape is None or not type.text.startswith("memref"):
        raise Unsupported(f"the type {type}")
    return type.element.text


def _sizes(type: Type, operands: Iterable[int]) -> list[int]:
    return mixed(type.shape or (), iter(operands), None)


def _view(memref: Any) -> View:
    if not isinstance(view := plain(memref), View):
        raise Unsupported("a tensor")
    return view


def laid_out(type: Type, sizes: Sequence[int], allocate: Callable[[str, Sequence[int]], Any]) -> Any:
    """A memref of `type` in a buffer from `allocate(element, sizes)`. A dynamic offset is 0, and a stride row-major."""
    element, layout = _element(type), type.strided_layout
    if layout is None:
        raise Unsupported(f"the layout of {type}")
    if "strided<" not in type.text and "affine_map<" not in type.text:
        return allocate(element, sizes)
    offset, strides, span = layout[0] or 0, list[int](), 1
    for size, stride in reversed(list(zip(sizes, layout[1], strict=True))):
        strides.insert(0, span if stride is None else stride)
        span += (max(size, 1) - 1) * strides[0]
    if offset < 0 or any(stride < 0 for stride in strides):
        raise Unsupported(f"the layout of {type}")
    unit = size_of(element)
    layout_in_bytes = {"offset": offset * unit, "sizes": tuple(sizes), "strides": tuple(n * unit for n in strides)}
    return with_shadows(lambda view: view._replace(**layout_in_bytes), allocate(element, [offset + span]))


# Lifetimes


@runs("memref.alloc", "memref.alloca")
def _allocate(machine: Machine, op: Op, *operands: int) -> Any:
    kind, type = "heap" if op.name == "memref.alloc" else "automatic", op.result.type
    if op.segment(1):
        raise Unsupported(f"the layout of {type}")
    return laid_out(type, _sizes(type, operands), lambda element, sizes: machine.allocate(kind, op, element, sizes))


@runs("llvm.alloca")
def _allocate_bytes(machine: Machine, op: Op, count: int) -> Any:
    return with_shadows(as_pointer, machine.allocate("automatic", op, op.attribute("elem_type").text, [count]))


@runs("memref.dealloc")
def _deallocate(machine: Machine, op: Op, memref: Any) -> None:
    machine.memory.free(memref)


@runs("bufferization.clone")
def _clone(machine: Machine, op: Op, old: Any) -> Any:
    new = machine.allocate("heap", op, plain(old).element, plain(old).sizes)
    _move(machine, old, new, machine.each_index(old))
    return new


@runs("bufferization.dealloc")
def _deallocate_unless_retained(machine: Machine, op: Op, *operands: Any) -> list[int]:
    memrefs, conditions, retained = segments(op, operands, 3)
    owned = {plain(memref).buffer: memref for memref, condition in zip(memrefs, conditions, strict=True) if condition}
    kept = [plain(memref).buffer for memref in retained]
    for buffer, memref in owned.items():
        if buffer not in kept:
            machine.memory.free(memref)
    return [-(buffer in owned) for buffer in kept]


@runs("memref.realloc")
def _reallocate(machine: Machine, op: Op, old: Any, *size: int) -> Any:
    new = machine.allocate("heap", op, plain(old).element, _sizes(op.result.type, size))
    _move(machine, old, new, machine.each_index(min(old, new, key=lambda memref: plain(memref).sizes)))
    machine.memory.free(old)
    return new


# Contents


@runs("memref.copy", "linalg.copy")
def _copy(machine: Machine, op: Op, source: Any, target: Any) -> None:
    if _view(source).element != _view(target).element:
        raise Unsupported("a conversion")
    if plain(source).sizes != plain(target).sizes:
        raise Trap("out of bounds")
    _move(machine, source, target, machine.each_index(source))


def _move(machine: Machine, source: Any, target: Any, places: Iterable[Sequence[int]]) -> None:
    """Copying an element that was never written is allowed, and leaves the target's as it is."""
    for indices in places:
        if (value := machine.memory.peek_element(source, indices)) is not None:
            machine.memory.store_element(value, target, indices)


@runs("linalg.fill")
def _fill(machine: Machine, op: Op, value: Any, memref: Any) -> None:
    if _view(memref).element != op.operand(0).type.text:
        raise Unsupported("a conversion")
    for indices in machine.each_index(memref):
        machine.memory.store_element(value, memref, indices)


@runs(*_LINALG_WITH_MAPS)
def _structured(machine: Machine, op: Op, *operands: Any) -> None:
    """Run the body at each point of the iteration space, in row-major order."""
    maps, body, first_output = op.attribute("indexing_maps"), op.regions[0][0], len(op.segment(0))
    if op.results or not maps or any(each.name == "linalg.index" for each in body.ops):
        raise Unsupported("tensors, indices or no maps")
    shapes = [() if isinstance(plain(each), int | float) else _view(each).sizes for each in operands]
    extents = _extents(maps, shapes)
    for point in itertools.product(*(range(min(extent, machine.fuel + 1)) for extent in extents)):
        places, elements = [affine(each, point) for each in maps], list(operands)
        for number, argument in enumerate(body.arguments):
            if op.operand(number).type.shape is not None:
                elements[number] = machine.memory.load_element(operands[number], places[number]) if argument.uses else 0
        for number, value in enumerate(machine.run_region([body], elements), first_output):
            machine.memory.store_element(value, operands[number], places[number])


@runs("linalg.map")
def _map(machine: Machine, op: Op, *memrefs: Any) -> None:
    body = op.regions[0][0]
    if op.results or any(each.name == "linalg.index" for each in body.ops):
        raise Unsupported("tensors or indices")
    for indices in machine.each_index(memrefs[-1]):
        pairs = zip(memrefs, body.arguments, strict=False)
        elements = [machine.memory.load_element(memref, indices) if each.uses else 0 for memref, each in pairs]
        machine.memory.store_element(machine.run_region([body], elements)[0], memrefs[-1], indices)


def _extents(maps: Sequence[object], shapes: Sequence[Sequence[int]]) -> list[int]:
    """The trip count of each loop, from the axes that a map indexes by that loop alone."""
    found: dict[int, int] = {}
    for each, shape in zip(maps, shapes, strict=True):
        for result, size in zip(str(each).partition("-> (")[2][:-2].split(", "), shape, strict=False):
            if re.fullmatch(r"d\d+", result) and found.setdefault(int(result[1:]), size) != size:
                raise Trap("out of bounds")
    return [found[loop] for loop in sorted(found)]


@runs("memref.load", "affine.load")
def _load(machine: Machine, op: Op, memref: Any, *operands: int) -> Any:
    return machine.memory.load_element(memref, _indices(op, operands))


@runs("memref.store", "affine.store")
def _store(machine: Machine, op: Op, value: Any, memref: Any, *operands: int) -> None:
    machine.memory.store_element(value, memref, _indices(op, operands))


def _indices(op: Op, operands: Sequence[int]) -> Sequence[int]:
    return affine(op.attribute("map"), operands) if op.dialect == "affine" else operands


@runs("llvm.load")
def _load_through_pointer(machine: Machine, op: Op, pointer: Any) -> Any:
    return machine.memory.load(pointer, _not_an_array(op.result.type), lambda view: view.offset)


@runs("llvm.store")
def _store_through_pointer(machine: Machine, op: Op, value: Any, pointer: Any) -> None:
    machine.memory.store(value, pointer, _not_an_array(op.operand(0).type), lambda view: view.offset)


def _not_an_array(type: Type) -> str:
    if "array<" in type.text:
        raise Unsupported(f"the type {type}")
    return type.text


# Globals


def filled(machine: Machine, view: View, contents: Sequence[Any]) -> View:
    """With no contents it stays unset."""
    for indices, value in zip(view.indices(), contents, strict=True) if contents else ():
        machine.memory.store_element(value, view, indices)
    return view


def global_buffer(machine: Machine, op: Op) -> View:
    """It is made on its first use. One of `util` starts as zero, unless it has a value."""
    if op not in machine.globals:
        type = op.attribute("global_type") or op.attribute("type")
        value = op.attribute("value" if op.dialect == "llvm" else "initial_value", 0 if op.dialect == "util" else None)
        if op.dialect == "memref":
            contents = numbers(value, type.element) if value is not None and value is not True else []
        elif any(op.regions) or not isinstance(value, int | float | None):
            raise Unsupported(f"the initial value of @{op.symbol}")
        else:
            contents = [] if value is None else [as_held(value, type)]
        element, sizes = (_element(type), type.shape) if op.dialect == "memref" else (type.text, ())
        machine.globals[op] = filled(machine, machine.memory.allocate("global", op, element, sizes), contents)
    view: View = machine.globals[op]
    return view


@runs("memref.get_global")
def _get_global(machine: Machine, op: Op) -> View:
    return global_buffer(machine, machine.symbol(op, "name"))


@runs("llvm.mlir.addressof")
def _address_of(machine: Machine, op: Op) -> View:
    if (target := machine.symbol(op, "global_name")).function is target:
        raise Unsupported("a function")
    return as_pointer(global_buffer(machine, target))


@runs("util.global.load")
def _load_global(machine: Machine, op: Op) -> Any:
    return machine.memory.load_element(global_buffer(machine, machine.symbol(op, "global")), ())


@runs("util.global.store")
def _store_global(machine: Machine, op: Op, value: Any) -> None:
    machine.memory.store_element(value, global_buffer(machine, machine.symbol(op, "global")), ())


# Descriptors


@runs("memref.dim")
def _dimension(machine: Machine, op: Op, memref: Any, number: int) -> int:
    if not 0 <= number < len(_view(memref).sizes):
        raise Trap("out of bounds")
    return _view(memref).sizes[number]


@runs("memref.extract_aligned_pointer_as_index")
def _address(machine: Machine, op: Op, memref: Any) -> int:
    """Buffers are numbered as their addresses are taken, so that other allocations make no difference."""
    return machine.addresses.setdefault(_view(memref).buffer, len(machine.addresses) + 1 << 40) + _view(memref).base


@runs("memref.extract_strided_metadata")
def _metadata(machine: Machine, op: Op, memref: Any) -> list[Any]:
    view, unit = _view(memref), size_of(_view(memref).element)
    base = with_shadows(lambda each: contiguous(each.buffer, each.base, each.element, ()), memref)
    return [base, (view.offset - view.base) // unit, *view.sizes, *(stride // unit for stride in view.strides)]


@runs("memref.distinct_objects")
def _distinct(machine: Machine, op: Op, *memrefs: Any) -> list[Any]:
    if len({_view(memref).buffer for memref in memrefs}) < len(memrefs):
        raise Trap("broken assumption")
    return list(memrefs)


# Views


def _views(*names: str) -> Callable[[Callable[..., View]], None]:
    """Register `function(op, view, *operands)` for an op that makes one view of another, and so of its shadows."""

    def register(function: Callable[..., View]) -> None:
        @runs(*names)
        def lifted(machine: Machine, op: Op, memref: Any, *rest: int) -> Any:
            if not isinstance(plain(memref), View):
                raise Unsupported(f"the type {op.operand(0).type}")
            return with_shadows(lambda view: function(op, view, *rest), memref)

    return register


@_views("memref.cast", "memref.memory_space_cast", "memref.assume_alignment")
def _cast(op: Op, view: View) -> View:
    type, unit = op.result.type, size_of(view.element)
    if type.shape is not None and type.strided_layout:
        claimed = (*type.shape, type.strided_layout[0], *type.strided_layout[1])
        actual = (*view.sizes, (view.offset - view.base) // unit, *(stride // unit for stride in view.strides))
        if len(claimed) != len(actual) or any(a not in (None, b) for a, b in zip(claimed, actual, strict=True)):
            raise Trap("bad cast")
    return view


def _layout(op: Op, operands: Sequence[int]) -> list[list[int]]:
    """Its offsets, sizes and strides."""
    rest = iter(operands)
    parts = [mixed(op.attribute(f"static_{part}"), rest) for part in ("offsets", "sizes", "strides")]
    if any(size < 0 for size in parts[1]):
        raise Trap("negative size")
    return parts


@_views("memref.subview")
def _subview(op: Op, view: View, *operands: int) -> View:
    offsets, sizes, steps = _layout(op, operands)
    if 0 not in sizes:  # this traps if the last element is out of bounds
        view.address([offset + (size - 1) * step for offset, size, step in zip(offsets, sizes, steps, strict=True)])
    start = view.offset + sum(offset * stride for offset, stride in zip(offsets, view.strides, strict=True))
    start = start if 0 in sizes else view.address(offsets)
    # Which of several dimensions of size one is dropped makes no difference to any element's address, and the type
    # says what becomes of the stride.
    kept, wanted = [], list(op.result.type.shape or ())
    for number, static in enumerate(op.attribute("static_sizes")):
        if wanted and (static != 1 or wanted[0] == 1):
            kept.append(number)
            del wanted[0]
    declared, unit = (op.result.type.strided_layout or (0, [None] * len(kept)))[1], size_of(view.element)
    strides = tuple(
        view.strides[number] * steps[number] if stride is None else stride * unit
        for number, stride in zip(kept, declared, strict=True)
    )
    return view._replace(offset=start, sizes=tuple(sizes[number] for number in kept), strides=strides)


@_views("memref.reinterpret_cast")
def _reinterpret(op: Op, view: View, *operands: int) -> View:
    (offset,), sizes, strides = _layout(op, operands)
    unit = size_of(view.element)
    return view._replace(offset=view.base + offset * unit, sizes=tuple(sizes), strides=tuple(n * unit for n in strides))


@_views("memref.view")
def _view_bytes(op: Op, view: View, shift: int, *operands: int) -> View:
    return contiguous(view.buffer, view.offset + shift, _element(op.result.type), _sizes(op.result.type, operands))


@_views("memref.transpose")
def _transpose(op: Op, view: View) -> View:
    order = op.attribute("permutation")
    return view._replace(sizes=tuple(affine(order, view.sizes)), strides=tuple(affine(order, view.strides)))


@_views("memref.collapse_shape")
def _collapse(op: Op, view: View) -> View:
    groups = op.attribute("reassociation")
    sizes = tuple(math.prod(view.sizes[number] for number in group) for group in groups)
    innermost = (max((number for number in group if view.sizes[number] != 1), default=group[-1]) for group in groups)
    collapsed = view._replace(sizes=sizes, strides=tuple(view.strides[number] for number in innermost))
    if collapsed.addresses() != view.addresses():
        raise Trap("bad cast")
    return collapsed


@_views("memref.expand_shape")
def _expand(op: Op, view: View, *operands: int) -> View:
    sizes, strides = mixed(op.attribute("static_output_shape"), iter(operands)), []
    for group, stride in zip(op.attribute("reassociation"), view.strides, strict=True):
        strides += [stride * math.prod(sizes[number + 1 : group[-1] + 1]) for number in group]
    return view._replace(sizes=tuple(sizes), strides=tuple(strides or [size_of(view.element)] * len(sizes)))


@_views("enzymexla.memref2pointer", "llvm.bitcast", "llvm.addrspacecast")
def _to_pointer(op: Op, view: View) -> View:
    return as_pointer(view)


@_views("enzymexla.pointer2memref")
def _to_memref(op: Op, view: View) -> View:
    """A dynamic size takes in the rest of the buffer."""
    type, shape = op.result.type, op.result.type.shape or ()
    if shape.count(None) > 1:
        raise Unsupported(f"the type {type}")
    row = size_of(_element(type)) * math.prod(size for size in shape if size is not None)
    sizes = _sizes(type, [max(0, view.buffer.size - view.offset) // max(row, 1)])
    return contiguous(view.buffer, view.offset, _element(type), sizes)


@_views("llvm.getelementptr")
def _element_pointer(op: Op, view: View, *operands: int) -> View:
    type, offset = op.attribute("elem_type").text, view.offset
    for index in mixed(op.attribute("rawConstantIndices"), iter(operands), -(1 << 31)):
        offset += index * size_of(type)
        type = re.sub(r"^(?:!llvm\.)?array<\d+ x (.*)>$", r"\1", type)
    return View(view.buffer, offset, base=offset)
