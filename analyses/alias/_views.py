"""What each view op does to a window."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Hashable, Iterator, Sequence

from analyses.alias._terms import Term, is_tame, symbol, term_of, width_of
from analyses.alias._windows import Window
from dfx.ir import Op, Type, Value

_DYNAMIC = -(1 << 63)
_DYNAMIC_GEP_INDEX = -(1 << 31)


def own_window(value: Value, origin: Term = 0, owner: Hashable = None) -> Window:
    """The window that the type of `value` gives. What that leaves open is named after `owner`, by default itself."""
    type, owner = value.type, owner or value
    if type.element is None:
        return Window(origin, origin)
    width = width_of(type.element)
    if type.shape is None or type.strided_layout is None:  # one axis stands for all that cannot be listed
        return Window(origin, origin + symbol((owner, "offset")), (symbol((owner, "n")),), (symbol(owner),), width)
    sizes = tuple(symbol((owner, "size", axis)) if size is None else size for axis, size in enumerate(type.shape))
    offset, steps = type.strided_layout
    if None in steps and _has_no_layout(type):
        strides = tuple(math.prod(sizes[axis + 1 :], start=width) for axis in range(len(sizes)))
    else:
        strides = tuple(
            width * (symbol((owner, "stride", axis)) if step is None else step) for axis, step in enumerate(steps)
        )
    return Window(
        origin, origin + width * (symbol((owner, "offset")) if offset is None else offset), sizes, strides, width
    )


def view(op: Op, window: Window) -> Window | None:
    """The window of the result of `op` on an operand with `window`; None if it is not known."""
    if op.name in SAME_WINDOW or round_trip(op):
        return window
    found = _VIEWS[op.name](op, window) if op.name in _VIEWS else None
    return found if found and all(map(is_tame, (found.origin, found.start, *found.sizes, *found.strides))) else None


def round_trip(op: Op) -> Value | None:
    """The memref that `op` makes again from its pointer, if that only leaves the outermost size open.

    A pointer has no size to give, and Enzyme defines such a pair of conversions as a `memref.cast`.
    """
    maker = op.operand(0).defining_op if op.name == "enzymexla.pointer2memref" else None
    if not maker or maker.name != "enzymexla.memref2pointer":
        return None
    old, new = maker.operand(0).type, op.result.type
    if not (old.shape and new.shape and _has_no_layout(old) and _has_no_layout(new)):
        return None
    return maker.operand(0) if old.element is new.element and new.shape == (None, *old.shape[1:]) else None


def _has_no_layout(memref: Type) -> bool:
    return "strided<" not in memref.text and "affine_map<" not in memref.text


def _axes(op: Op, window: Window) -> list[tuple[Term, Term]]:
    """The operand's sizes and strides. A cast on the way may have told more than `window` holds."""
    typed = own_window(op.operand(0))
    axes = list(zip(typed.sizes, typed.strides, strict=True))
    if len(window.sizes) != len(axes):
        return axes
    return [
        (size if isinstance(size, int) else had_size, stride if isinstance(stride, int) else had_stride)
        for (size, stride), had_size, had_stride in zip(axes, window.sizes, window.strides, strict=True)
    ]


def _with_axes(window: Window, axes: Sequence[tuple[Term, Term]], start: Term) -> Window:
    sizes, strides = zip(*axes, strict=True) if axes else ((), ())
    return Window(window.origin, start, sizes, strides, window.width)


def _mixed(op: Op, attribute: str, operands: Iterator[Value]) -> list[Term]:
    return [term_of(next(operands)) if entry == _DYNAMIC else entry for entry in op.attribute(attribute)]


def _offsets_sizes_strides(op: Op) -> list[list[Term]]:
    operands = iter(op.operands[1:])
    return [_mixed(op, name, operands) for name in ("static_offsets", "static_sizes", "static_strides")]


def _subview(op: Op, window: Window) -> Window | None:
    start, axes = window.start, []
    shape = list(op.result.type.shape or ())
    rows = zip(*_offsets_sizes_strides(op), _axes(op, window), op.attribute("static_sizes"), strict=True)
    for offset, size, step, (_, stride), written in rows:
        start += offset * stride
        if shape and shape[0] == (None if written == _DYNAMIC else written):  # the others are dropped unit axes
            axes.append((size, step * stride))
            del shape[0]
        elif size != 1:
            return None
    return None if shape else _with_axes(window, axes, start)


def _reinterpret(op: Op, window: Window) -> Window | None:
    (offset,), sizes, steps = _offsets_sizes_strides(op)
    if (width := own_window(op.result).width) is None:
        return None
    strides = tuple(step * width for step in steps)
    return Window(window.origin, window.origin + offset * width, tuple(sizes), strides, width)


def _transpose(op: Op, window: Window) -> Window:
    axes = _axes(op, window)
    order = re.findall(r"d(\d+)", str(op.attribute("permutation")).partition("->")[2])
    return _with_axes(window, [axes[int(axis)] for axis in order], window.start)


def _expand(op: Op, window: Window) -> Window:
    sizes = _mixed(op, "static_output_shape", iter(op.operands[1:]))
    axes: list[tuple[Term, Term]] = []
    for group, (_, stride) in zip(op.attribute("reassociation"), _axes(op, window), strict=True):
        axes += [(sizes[axis], math.prod(sizes[axis + 1 : group[-1] + 1], start=stride)) for axis in group]
    return _with_axes(window, axes or [(1, 0)] * len(sizes), window.start)


def _collapse(op: Op, window: Window) -> Window | None:
    source, axes = _axes(op, window), []
    for group in op.attribute("reassociation"):
        size, stride = source[group[-1]]
        for outer_size, outer_stride in (source[axis] for axis in group[-2::-1]):
            if size == 1:
                stride = outer_stride
            elif outer_size != 1 and outer_stride != size * stride:
                return None
            size *= outer_size
        axes.append((size, stride))
    return _with_axes(window, axes, window.start)


def _element_pointer(op: Op, window: Window) -> Window:
    operands, element = iter(op.operands[1:]), op.attribute("elem_type")
    written = op.attribute("rawConstantIndices")
    first, *inner = [term_of(next(operands)) if index == _DYNAMIC_GEP_INDEX else index for index in written] or [0]
    start = window.start + first * width_of(element)
    if any(index != 0 for index in inner):  # the target lays aggregates out, but equal indices give equal offsets
        start += symbol((element, *inner))
    return Window(start, start)


def _from_pointer(op: Op, window: Window) -> Window:
    """What the type leaves open depends on the address alone, whichever pointer holds it."""
    type = op.result.type
    return own_window(op.result, window.start, (window.start, type.element, type.shape, type.strided_layout))


SAME_WINDOW = frozenset(
    {
        *("memref.cast", "memref.memory_space_cast", "memref.assume_alignment", "memref.distinct_objects"),
        *("llvm.addrspacecast", "llvm.bitcast", "llvm.freeze", "llvm.intr.ssa.copy", "llvm.intr.ptr.annotation"),
        *("llvm.intr.launder.invariant.group", "util.optimization_barrier"),
    }
)
_VIEWS: dict[str, Callable[[Op, Window], Window | None]] = {
    "memref.subview": _subview,
    "memref.reinterpret_cast": _reinterpret,
    "memref.transpose": _transpose,
    "memref.expand_shape": _expand,
    "memref.collapse_shape": _collapse,
    "memref.view": lambda op, window: own_window(op.result, window.start + term_of(op.operand(1))),
    "memref.reshape": lambda op, window: own_window(op.result, window.origin),
    "memref.extract_strided_metadata": lambda op, window: Window(window.origin, window.origin),
    "vector.type_cast": lambda op, window: own_window(op.result, window.origin),
    "llvm.getelementptr": _element_pointer,
    "enzymexla.memref2pointer": lambda op, window: Window(window.start, window.start),
    "enzymexla.pointer2memref": _from_pointer,
}
