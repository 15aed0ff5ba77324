"""memref, the memory ops of affine and linalg, and pointers."""

import math
import re

from tests.oracles.interpreter.attributes import affine, mixed
from tests.oracles.interpreter.duals import each, plain
from tests.oracles.interpreter.machine import runs
from tests.oracles.interpreter.memory import View, contiguous, size_of
from tests.oracles.interpreter.outcome import Trap


def views(*names):
    """Registers `function(op, view, *operands)` for an op that makes one view of another, and so of its shadows."""

    def register(function):
        runs(*names)(lambda machine, op, memref, *rest: each(lambda view: function(op, view, *rest), memref))
        return function

    return register


def sizes_of(type, operands):
    return mixed(type.shape, iter(operands), None)


@runs("memref.alloc", "memref.alloca")
def allocate(machine, op, *operands):
    type = op.result.type
    kind = "heap" if op.name == "memref.alloc" else "automatic"
    return machine.allocate(kind, op, type.element.text, sizes_of(type, operands))


@runs("llvm.alloca")
def allocate_bytes(machine, op, count):
    return each(as_pointer, machine.allocate("automatic", op, op.attribute("elem_type").text, [count]))


@runs("memref.dealloc")
def deallocate(machine, op, memref):
    machine.memory.free(memref)


@runs("memref.extract_aligned_pointer_as_index")
def address(machine, op, memref):
    return id(plain(memref).buffer)


@runs("memref.extract_strided_metadata")
def metadata(machine, op, memref):
    view, width = plain(memref), size_of(plain(memref).element)
    base = contiguous(view.buffer, view.base, view.element, ())
    return [base, (view.offset - view.base) // width, *view.sizes, *(stride // width for stride in view.strides)]


@runs("bufferization.clone")
def clone(machine, op, old):
    new = machine.allocate("heap", op, plain(old).element, plain(old).sizes)
    move(machine, old, new, plain(old).indices())
    return new


@runs("bufferization.dealloc")
def deallocate_unless_retained(machine, op, *operands):
    memrefs, conditions, retained = ([operands[index] for index in op.segment(number)] for number in range(3))
    owned = {memref.buffer: memref for memref, condition in zip(memrefs, conditions, strict=True) if condition}
    for buffer in owned.keys() - {memref.buffer for memref in retained}:
        machine.memory.free(owned[buffer])
    return [-(memref.buffer in owned) for memref in retained]


@runs("memref.realloc")
def reallocate(machine, op, old, *size):
    new = machine.allocate("heap", op, plain(old).element, sizes_of(op.result.type, size))
    move(machine, old, new, [(index,) for index in range(min(*plain(old).sizes, *plain(new).sizes))])
    machine.memory.free(old)
    return new


@runs("memref.copy", "linalg.copy")
def copy(machine, op, source, target):
    if plain(source).sizes != plain(target).sizes:
        raise Trap("out of bounds")
    move(machine, source, target, plain(source).indices())


def move(machine, source, target, places):
    """Copying an element that was never written is allowed, and leaves the target's as it is."""
    for indices in places:
        try:
            value = machine.memory.load_element(source, indices)
        except Trap as trap:
            if trap.args != ("uninitialized",):
                raise
        else:
            machine.memory.store_element(value, target, indices)


@runs("linalg.fill")
def fill(machine, op, value, memref):
    for indices in plain(memref).indices():
        machine.memory.store_element(value, memref, indices)


@runs("memref.load", "affine.load")
def load(machine, op, memref, *operands):
    return machine.memory.load_element(memref, indices_of(op, operands))


@runs("memref.store", "affine.store")
def store(machine, op, value, memref, *operands):
    machine.memory.store_element(value, memref, indices_of(op, operands))


def indices_of(op, operands):
    return affine(op.attribute("map"), operands) if op.dialect == "affine" else operands


@runs("llvm.load")
def load_through_pointer(machine, op, pointer):
    return machine.memory.load(pointer, op.result.type.text, lambda view: view.offset)


@runs("llvm.store")
def store_through_pointer(machine, op, value, pointer):
    machine.memory.store(value, pointer, op.operand(0).type.text, lambda view: view.offset)


@runs("memref.get_global")
def get_global(machine, op):
    return machine.globals[op.attribute("name").path[0]]


@runs("llvm.mlir.addressof")
def address_of(machine, op):
    return as_pointer(machine.globals[op.attribute("global_name").path[0]])


@runs("memref.dim")
def dimension(machine, op, memref, number):
    if not 0 <= number < len(plain(memref).sizes):
        raise Trap("out of bounds")
    return plain(memref).sizes[number]


@views("memref.cast", "memref.memory_space_cast", "memref.assume_alignment")
def cast(op, view):
    type, unit = op.result.type, size_of(view.element)
    if type.shape is not None:
        offset, strides = type.strided_layout
        claimed = (*type.shape, offset, *strides)
        actual = (*view.sizes, (view.offset - view.base) // unit, *(stride // unit for stride in view.strides))
        if any(claim not in (None, fact) for claim, fact in zip(claimed, actual, strict=True)):
            raise Trap("bad cast")
    return view


def layout_of(op, operands):
    rest = iter(operands)
    offsets, sizes, strides = (mixed(op.attribute(f"static_{part}"), rest) for part in ("offsets", "sizes", "strides"))
    if any(size < 0 for size in sizes):
        raise Trap("negative size")
    return offsets, sizes, strides


@views("memref.subview")
def subview(op, view, *operands):
    offsets, sizes, steps = layout_of(op, operands)
    if 0 not in sizes:
        view.address([offset + (size - 1) * step for offset, size, step in zip(offsets, sizes, steps, strict=True)])
    start = view.offset if 0 in sizes else view.address(offsets)
    # Which of several dimensions of size one is dropped makes no difference to any element's address.
    kept, wanted = [], list(op.result.type.shape)
    for number, static in enumerate(op.attribute("static_sizes")):
        if wanted and (static != 1 or wanted[0] == 1):
            kept.append(number)
            del wanted[0]
    strides = tuple(view.strides[number] * steps[number] for number in kept)
    return view._replace(offset=start, sizes=tuple(sizes[number] for number in kept), strides=strides)


@views("memref.reinterpret_cast")
def reinterpret(op, view, *operands):
    (offset,), sizes, strides = layout_of(op, operands)
    unit = size_of(view.element)
    return view._replace(offset=view.base + offset * unit, sizes=tuple(sizes), strides=tuple(n * unit for n in strides))


@views("memref.view")
def view_bytes(op, view, shift, *operands):
    type = op.result.type
    return contiguous(view.buffer, view.offset + shift, type.element.text, sizes_of(type, operands))


@views("memref.transpose")
def transpose(op, view):
    order = op.attribute("permutation")
    return view._replace(sizes=tuple(affine(order, view.sizes)), strides=tuple(affine(order, view.strides)))


@views("memref.collapse_shape")
def collapse(op, view):
    groups = op.attribute("reassociation")
    sizes = tuple(math.prod(view.sizes[number] for number in group) for group in groups)
    innermost = (max((number for number in group if view.sizes[number] != 1), default=group[-1]) for group in groups)
    collapsed = view._replace(sizes=sizes, strides=tuple(view.strides[number] for number in innermost))
    if collapsed.addresses() != view.addresses():
        raise Trap("bad cast")
    return collapsed


@views("memref.expand_shape")
def expand(op, view, *operands):
    sizes, strides = mixed(op.attribute("static_output_shape"), iter(operands)), []
    for group, stride in zip(op.attribute("reassociation"), view.strides, strict=True):
        strides += [stride * math.prod(sizes[number + 1 : group[-1] + 1]) for number in group]
    return view._replace(sizes=tuple(sizes), strides=tuple(strides or [size_of(view.element)] * len(sizes)))


def as_pointer(view):
    return View(view.buffer, view.offset, base=view.offset)


@views("enzymexla.memref2pointer", "llvm.bitcast", "llvm.addrspacecast")
def to_pointer(op, view):
    return as_pointer(view)


@views("enzymexla.pointer2memref")
def to_memref(op, view):
    """A dynamic size takes in the rest of the buffer."""
    type = op.result.type
    row = size_of(type.element.text) * math.prod(size for size in type.shape if size is not None)
    sizes = sizes_of(type, [max(0, view.buffer.size - view.offset) // row])
    return contiguous(view.buffer, view.offset, type.element.text, sizes)


@views("llvm.getelementptr")
def get_element_pointer(op, view, *operands):
    type, offset = op.attribute("elem_type").text, view.offset
    for index in mixed(op.attribute("rawConstantIndices"), iter(operands), -(1 << 31)):
        offset += index * size_of(type)
        type = re.sub(r"^(?:!llvm\.)?array<\d+ x (.*)>$", r"\1", type)
    return View(view.buffer, offset, base=offset)
