"""Giving dynamic dimensions their values. They become constants, so that the ranges work out the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from dfx import InputError
from dfx.ir import Op, Plan, Program, Type, Value


def bind_shapes(program: Program, shapes: Mapping[int, Sequence[int]]) -> None:
    """In each function whose argument of that index can have the shape."""
    plan = Plan(program)
    for index, shape in shapes.items():
        if not all(isinstance(each, int) and 0 <= each < 1 << 62 for each in shape):
            raise InputError(f"the dimensions of argument {index} must be whole numbers that are not negative")
        declared = {view: found for view in _views(program, index) if (found := _declared_shape(view)) is not None}
        fitting = [view for view, known in declared.items() if _fits(known, shape)]
        if not fitting:
            known = " or ".join(sorted({_text(each) for each in declared.values()}))
            problem = (
                f"has the shape {known}, and cannot be {_text(shape)}" if known else "is no tensor of a public function"
            )
            raise InputError(f"argument {index} {problem}")
        for op in (op for view in fitting for op, _ in view.uses if op.name == "hal.buffer_view.dim"):
            plan.replace_uses(op.result, plan.constant(shape[op.attribute("index")], op.result.type, before=op))
    program.apply(plan)


def _views(program: Program, index: int) -> list[Value]:
    entries = (function.regions[0][0].arguments for function in program.functions() if function.has_body)
    return [each[index] for each in entries if 0 <= index < len(each) and each[index].type.text == "!hal.buffer_view"]


def _declared_shape(view: Value) -> Sequence[int | None] | None:
    users: list[Op] = [op for op, _ in view.uses]
    for op in users:
        if isinstance(tensor := op.attribute("result_encoding"), Type):
            return tensor.shape
    return next(([None] * (len(op.operands) - 3) for op in users if op.name == "hal.buffer_view.assert"), None)


def _fits(declared: Sequence[int | None], shape: Sequence[int]) -> bool:
    return len(declared) == len(shape) and all(a in (None, b) for a, b in zip(declared, shape, strict=True))


def _text(shape: Sequence[int | None]) -> str:
    return "x".join("?" if each is None else str(each) for each in shape) or "()"
