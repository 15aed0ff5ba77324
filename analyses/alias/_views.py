"""What a view does to a window."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence

from analyses.alias._terms import Term, is_small, symbol, term_of, width_of
from analyses.alias._windows import Window
from dfx.dialects import Collapse, Expression, Offset, Slice, Strided, Whole
from dfx.explorer import Explorer
from dfx.ir import Type, Value

View = Whole | Offset | Slice | Collapse | Strided
_TermOf = Callable[[Expression], Term]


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


def view_of(explorer: Explorer, result: Value) -> View | None:
    """What the row of its op says that `result` is a view of."""
    op = result.defining_op
    view = explorer.row(op).view if op else None
    return view(op, result) if op and view else None


def viewed(explorer: Explorer, result: Value, window: Window) -> Window | None:
    """The window of `result`, which is a view of a value with `window`; None if it is not known."""
    view, op = view_of(explorer, result), result.home
    if view is None or isinstance(view, Whole):
        return window if view else None

    def term(expression: Expression) -> Term:
        return term_of(explorer, expression, op)

    if isinstance(view, Offset):
        found: Window | None = _offset(view, result, window, term)
    elif isinstance(view, Strided):
        found = _strided(view, result, window, term)
    else:
        found = _slice(view, window, term) if isinstance(view, Slice) else _collapse(view, window)
    terms = (found.origin, found.start, *found.sizes, *found.strides) if found else ()
    return found if all(is_small(each, op.index_width) for each in terms) else None


def _has_no_layout(memref: Type) -> bool:
    return "strided<" not in memref.text and "affine_map<" not in memref.text


def _axes(source: Value, window: Window) -> list[tuple[Term, Term]]:
    """The source's sizes and strides. A cast on the way may have told more than `window` holds."""
    typed = own_window(source)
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


def _offset(view: Offset, result: Value, window: Window, term: _TermOf) -> Window:
    start, type = (window.origin if view.from_base else window.start) + term(view.bytes), result.type
    # With nothing but a pointer to go by, what the type leaves open depends on the address, whichever pointer holds it.
    by_address = view.source.type.element is None and len(result.home.operands) == 1
    return own_window(result, start, (start, type.element, type.shape, type.strided_layout) if by_address else None)


def _strided(view: Strided, result: Value, window: Window, term: _TermOf) -> Window | None:
    if (width := own_window(result).width) is None:
        return None
    strides = tuple(term(step) * width for step in view.strides)
    return Window(
        window.origin, window.origin + term(view.offset) * width, tuple(map(term, view.sizes)), strides, width
    )


def _slice(view: Slice, window: Window, term: _TermOf) -> Window | None:
    source = _axes(view.source, window)
    if len(view.offsets) != len(source) or not all(0 <= axis < len(source) for axis, _, _ in view.axes):
        return None
    start = sum((term(offset) * stride for offset, (_, stride) in zip(view.offsets, source, strict=True)), window.start)
    axes = [
        (source[axis][0] if size is None else term(size), term(step) * source[axis][1])
        for axis, size, step in view.axes
    ]
    return _with_axes(window, axes, start)


def _collapse(view: Collapse, window: Window) -> Window | None:
    source, axes = _axes(view.source, window), []
    for group in view.groups:
        size, stride = source[group[-1]]
        for outer_size, outer_stride in (source[axis] for axis in group[-2::-1]):
            if size == 1:
                stride = outer_stride
            elif outer_size != 1 and outer_stride != size * stride:
                return None
            size *= outer_size
        axes.append((size, stride))
    return _with_axes(window, axes, window.start)
