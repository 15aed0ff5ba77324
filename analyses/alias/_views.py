"""The window of a value: what its type says, and what each view on the way does to it."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from analyses.alias._windows import Term, Window, plain
from analyses.formulas import Formula
from analyses.sizes import portable_size
from dfx.dialects import Collapse, Expression, Offset, Slice, Strided, Whole, fold
from dfx.explorer import Explorer
from dfx.ir import Op, Type, Value

_MOST_SYMBOLS = 16
_DIVISIONS = ("floordiv", "ceildiv", "mod")
_TermOf = Callable[[Expression], Term]


def own_window(value: Value, origin: Term = 0, owner: Hashable = None) -> Window:
    """The window that the type of `value` gives. Its dynamic parts are variables of `owner`, by default `value`."""
    type, owner = value.type, owner or value
    if type.element is None:
        return Window(origin, origin)
    width = portable_size(type.element)
    if type.shape is None or type.strided_layout is None:  # one unknown axis stands for all of them
        return Window(origin, origin + Formula((owner, "offset")), (Formula((owner, "n")),), (Formula(owner),), width)
    sizes = tuple(Formula((owner, "size", axis)) if size is None else size for axis, size in enumerate(type.shape))
    offset, steps = type.strided_layout
    if None in steps and _has_no_layout(type):
        strides = tuple(math.prod(sizes[axis + 1 :], start=width) for axis in range(len(sizes)))
    else:
        strides = tuple(
            width * (Formula((owner, "stride", axis)) if step is None else step) for axis, step in enumerate(steps)
        )
    start = origin + width * (Formula((owner, "offset")) if offset is None else offset)
    return Window(origin, plain(start), sizes, tuple(map(plain, strides)), width)


def view_of(explorer: Explorer, result: Value) -> Whole | Offset | Slice | Collapse | Strided | None:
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
    if found is None:
        return None
    origin, start, sizes, strides, width = found
    if not all(_is_small(each, op.index_width) for each in (origin, start, *sizes, *strides)):
        return None
    return Window(origin, plain(start), tuple(map(plain, sizes)), tuple(map(plain, strides)), width)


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
    # The dynamic sizes of a memref that is made from a bare pointer depend only on the address and the type.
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


def _is_small(term: Term, address_width: int) -> bool:
    """Whether `term` is short enough to keep, and too small to have wrapped around."""
    limit = 1 << max(address_width - 2, 0)
    if isinstance(term, int):
        return abs(term) < limit
    terms = term.terms
    return sum(len(names) for _, names in terms) <= _MOST_SYMBOLS and all(abs(factor) < limit for factor, _ in terms)


def term_of(explorer: Explorer, expression: Expression, op: Op, depth: int = 3) -> Term:
    """An expression from the row of `op`, with the values in it followed through `depth` further ops."""

    def leaf(node: Any) -> Any:
        return _followed(explorer, node, depth) if isinstance(node, Value) else node

    def apply(function: str, operands: list[Any]) -> Any:
        if function in ("addi", "subi", "muli"):
            left, right = operands
            term = left + right if function == "addi" else left - right if function == "subi" else left * right
            if _is_small(term, op.index_width):
                return plain(term)
        elif function == "sizeof":
            return portable_size(operands[0])
        elif function == "offsetof" and all(index == 0 for index in operands[1:]):
            return 0
        elif function not in ("offsetof", *_DIVISIONS):
            return Formula((op, function, *operands))
        return Formula((function, *operands))  # equal operands give equal results

    term: Term = fold(expression, leaf, apply)
    return term


def _followed(explorer: Explorer, value: Value, depth: int) -> Term:
    """Arithmetic is followed only at the width of addresses, where both wrap alike."""
    expression, op = explorer.expression(value), value.home
    if isinstance(expression, int):
        return expression if _is_small(expression, op.index_width) else Formula(value)
    is_address_wide = value.type.text == "index" or (value.type.bit_width or 0) == op.index_width
    if depth and is_address_wide and expression is not None and _is_affine(expression):
        return term_of(explorer, expression, op, depth - 1)
    return Formula(value)


def _is_affine(expression: Expression) -> bool:
    known = ("addi", "subi", "muli", *_DIVISIONS)
    return fold(expression, lambda _: True, lambda function, operands: function in known and all(operands))
