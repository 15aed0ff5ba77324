"""Reads MLIR 22's `linalg.add`, `linalg.exp` and their like, which later versions dropped, as `linalg.generic`.

Every version has that op. Its indexing maps and body depend on the operands' types, which only MLIR can read. So each
named op is first edited into an unregistered stand-in, and the stand-ins are replaced after the parse.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from dfx.ir._bindings import all_ops, ir, is_known_dialect, listed
from dfx.ir._diagnostics import MlirError, file_position
from dfx.ir._guards.disguise import PREFIX
from dfx.ir._text import Malformed, TextEdit, closer, items, on_one_line, skip_space


class _Body(NamedTuple):
    """The op that computes one element, by the element's type. An i1 takes that of integers if it has none."""

    inputs: int
    float: str | None
    integer: str | None = None
    complex: str | None = None
    boolean: str | None = None


_BODIES = {
    **{name: _Body(1, f"math.{name}") for name in ("ceil", "erf", "exp", "floor", "log", "round", "rsqrt", "sqrt")},
    "tanh": _Body(1, "math.tanh"),
    "abs": _Body(1, "math.absf"),
    "negf": _Body(1, "arith.negf"),
    "reciprocal": _Body(1, "arith.divf"),
    "square": _Body(1, "arith.mulf"),
    "add": _Body(2, "arith.addf", "arith.addi", "complex.add", "arith.ori"),
    "sub": _Body(2, "arith.subf", "arith.subi", "complex.sub"),
    "mul": _Body(2, "arith.mulf", "arith.muli", "complex.mul", "arith.andi"),
    "div": _Body(2, "arith.divf", "arith.divsi", "complex.div"),
    "div_unsigned": _Body(2, None, "arith.divui"),
    "max": _Body(2, "arith.maximumf", "arith.maxsi"),
    "min": _Body(2, "arith.minimumf", "arith.minsi"),
    "powf": _Body(2, "math.powf"),
    "select": _Body(3, "arith.select", "arith.select", "arith.select"),
}

_GENERIC, _YIELD = "linalg.generic", "linalg.yield"
_STAND_INS = {f"{PREFIX}{kind}.{_GENERIC}": kind for kind in _BODIES}
_NAME = re.compile(rb"linalg(?<![\w$.@%%#!^-]linalg)\.(%s)(?![\w$.])" % "|".join(_BODIES).encode())
_GENERIC_HEAD = re.compile(rb'"\s*+\([^()]*+\)\s*+(?:<[^()]*+)?(\()\s*+\{')
_OPERANDS = re.compile(rb"(ins|outs)\s*+(\()")


def stand_in_edits(text: bytes, masked: bytes) -> Iterator[TextEdit]:
    """Turn each named op into its stand-in. One that is malformed stays, for MLIR to report."""
    for found in _NAME.finditer(text):
        start, end = found.span()
        name = b"%s%s.%s" % (PREFIX.encode(), found[1], _GENERIC.encode())
        if masked[start] == ord("l"):
            yield from _custom_edits(text, masked, name, start, end)
        elif masked[start - 1] == ord('"') and (head := _GENERIC_HEAD.match(masked, end)):
            yield TextEdit(start - 1, end, b'"' + name)
            # The body stays as it is. Its terminator would refuse any parent but a linalg op.
            if (last := text.rfind(b'"%s"' % _YIELD.encode(), end, closer(masked, head.start(1)))) >= 0:
                yield TextEdit(last, last + 1, b'"' + PREFIX.encode())


def _custom_edits(text: bytes, masked: bytes, name: bytes, start: int, end: int) -> Iterator[TextEdit]:
    """From `linalg.add {attributes} ins(%a, %b : T, T) outs(%c : T)` to generic form. Any `-> T` stays behind it."""
    values, types, attributes = [], [], []
    while True:
        at = skip_space(masked, end)
        if masked.startswith(b"{", at):
            end = closer(masked, at) + 1
            attributes += [on_one_line(text, masked, span) for span in items(masked, at)]
        elif operands := _OPERANDS.match(masked, at):
            end = closer(masked, operands.start(2)) + 1
            if (colon := masked.find(b":", operands.end(), end)) < 0:
                raise Malformed("expected ':' and the operands' types", end - 1)
            values.append(on_one_line(text, masked, (operands.end(), colon)))
            types.append(on_one_line(text, masked, (colon + 1, end - 1)))
        else:
            break
    if len(values) == 2:
        parts = b'"%s"(%s) {%s} : (%s)' % (name, b", ".join(values), b", ".join(attributes), b", ".join(types))
        yield TextEdit(start, end, parts if masked.startswith(b"->", at) else parts + b" -> ()")


def replace_stand_ins(module: Any) -> None:
    """Put a `linalg.generic` in the place of each stand-in. The module has to be verified afterwards."""
    for dialect in ("linalg", "arith", "math", "complex"):
        is_known_dialect(dialect, module.context)
    for op in [op for op in all_ops(module.operation) if op.name in _STAND_INS]:
        with module.context, op.location:
            _replace(op, _STAND_INS[op.name])


def _replace(op: Any, kind: str) -> None:
    operands, inputs = listed(op.operands), _BODIES[kind].inputs
    if len(operands) != inputs + 1:
        raise _refusal(op, kind, f"takes {inputs} inputs and one output")
    types = [operand.type for operand in operands]
    ranks = [type.rank if isinstance(type, ir.RankedTensorType | ir.MemRefType) else 0 for type in types]
    same, scalar = ir.AffineMap.get_identity(ranks[-1]), ir.AffineMap.get(ranks[-1], 0, [])
    attributes = {
        **{name: value for name, value in op.attributes.items() if name != "linalg.memoized_indexing_maps"},
        "indexing_maps": ir.ArrayAttr.get([ir.AffineMapAttr.get(same if rank else scalar) for rank in ranks]),
        "iterator_types": ir.ArrayAttr.get([ir.Attribute.parse("#linalg.iterator_type<parallel>")] * ranks[-1]),
        "operandSegmentSizes": ir.DenseI32ArrayAttr.get([inputs, 1]),
    }
    generic = ir.Operation.create(_GENERIC, op.results.types, operands, attributes, regions=1, ip=ir.InsertionPoint(op))
    if len(op.regions):
        _move_body(op, generic)
    else:
        elements = [
            type.element_type if isinstance(type, ir.RankedTensorType | ir.MemRefType) else type for type in types
        ]
        block = generic.regions[0].blocks.append(*elements, arg_locs=[op.location] * len(elements))
        with ir.InsertionPoint(block):
            ir.Operation.create(_YIELD, operands=[_computed(op, kind, listed(block.arguments)[:-1])])
    for old, new in zip(listed(op.results), listed(generic.results), strict=True):
        old.replace_all_uses_with(new)
    op.erase()


def _move_body(op: Any, generic: Any) -> None:
    for block in list(op.regions[0].blocks):
        block.append_to(generic.regions[0])
        for end in [each.operation for each in block if each.operation.name == PREFIX + _YIELD]:
            ir.Operation.create(_YIELD, operands=listed(end.operands), loc=end.location, ip=ir.InsertionPoint(end))
            if not len(end.results):
                end.erase()


def _computed(op: Any, kind: str, inputs: list[Any]) -> Any:
    """Make the ops that compute one element from `inputs`, and give that element."""
    type, body = inputs[-1].type, _BODIES[kind]
    if isinstance(type, ir.IntegerType):
        name = (body.boolean if type.width == 1 else None) or body.integer
    else:
        name = body.complex if isinstance(type, ir.ComplexType) else body.float
    if name is None or (kind == "reciprocal" and not str(type).startswith(("f", "bf", "tf"))):
        raise _refusal(op, kind, f"cannot work on elements of the type {type}")
    if kind == "square":
        inputs = inputs * 2
    elif kind == "reciprocal":
        one = {"value": ir.FloatAttr.get_unchecked(type, 1.0, op.context)}
        inputs = [ir.Operation.create("arith.constant", [type], attributes=one).result, *inputs]
    return ir.Operation.create(name, [type], inputs).result


def _refusal(op: Any, kind: str, problem: str) -> MlirError:
    return MlirError(f"'linalg.{kind}' op {problem}", file_position(op.location))
