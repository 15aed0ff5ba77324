"""How far each axis of each tensor stays independent.

    facts[Independence, Axis(scores, 1, 512)]  # the first op that mixes the rows, or None

It follows an axis forwards through the ops that use it. Up to the op that ends it, those ops can be computed one chunk
at a time. An axis is not followed through a call, a branch, or the end of a loop's body.
"""

from __future__ import annotations

from collections.abc import Hashable
from math import inf
from typing import Any

from analyses.tensors._axes import Axis, Kind, Split, axes_of, split_along
from analyses.tensors._loops import is_tensor
from dfx import Facts, InputError, Location, ValueElement
from dfx.ir import Op, Program, Value
from dfx.solver import Explanation, IncreasingInteger, Step

_FRONT_ENDS = ("stablehlo", "torch", "tosa")
_STILL_SPLITS = {
    Kind.SUM: "sums over it, which can be done one chunk at a time",
    Kind.GATHER: "gathers from it, which can be done one chunk at a time",
}


class Independence(ValueElement[Any]):
    """The first op, in text order, that ends an axis. For a tensor, the first that ends any of its axes."""

    name = "axes"
    lattice = IncreasingInteger()

    @classmethod
    def precondition(cls, program: Program) -> None:
        if dialect := next(
            (each for each in _FRONT_ENDS if any(op.startswith(f"{each}.") for op in program.op_names())), None
        ):
            advice = f"first run: iree-compile {program.name} --compile-to=preprocessing -o tensors.mlir"
            raise InputError(f"axes are found in linalg, and this has {dialect} ops; {advice}", Location(program.name))

    @classmethod
    def applies_to(cls, value: Value) -> bool:
        return is_tensor(value)

    @classmethod
    def locate(cls, facts: Facts, key: Any) -> Hashable:
        tensor = super().locate(facts, key.tensor if isinstance(key, Axis) else key)
        return key if isinstance(key, Axis) else tensor

    def initialize(self) -> None:
        if not isinstance(axis := self.position, Axis):
            for each in axes_of(self.facts, axis) if isinstance(axis, Value) and is_tensor(axis) else ():
                self.inherit(Independence, each)
            return
        for user, step in _steps(self.facts, axis):
            if isinstance(step, str):
                self.join(user.index, step, user)
            for result in () if isinstance(step, str) else step.results:
                self.inherit(Independence, result, at=user)

    @property
    def answer(self) -> Op | None:  # type: ignore[override]
        return None if self.assumed == inf else self.shared(_ops)[self.assumed]

    def __str__(self) -> str:
        return "never ends" if self.answer is None else f"ends at {self.answer}"

    @classmethod
    def describe(cls, facts: Facts, key: Any) -> dict[str, Any]:
        ends = ((axis.dim, facts[cls, axis]) for axis in axes_of(facts, key))
        return {"ends": [f"{dim}: {op.name}:{op.location.line}" if op else f"{dim}: never" for dim, op in ends]}

    @classmethod
    def explain(cls, facts: Facts, key: Any, part: Any = None) -> Explanation:
        """For an axis, the ops through which it stays independent. For a tensor, the op that ends each axis."""
        if isinstance(key, Axis):
            return Explanation(f"{key} {facts.state(cls, key)}", tuple(_path(facts, key)))
        if not (isinstance(key, Value) and is_tensor(key) and (axes := axes_of(facts, key))):
            return Explanation(f"{key} has no axis to split")
        steps = []
        for axis in axes:
            *through, last = _path(facts, axis) or [Step("nothing ends it")]
            how_far = f"stays independent through {len(through)} op{'s' if len(through) != 1 else ''}"
            steps.append(last._replace(text=f"axis {axis.dim} {how_far}, and then {last.text}"))
        return Explanation(f"the axes of {key}: {key.type}", tuple(steps))


def _ops(facts: Facts) -> list[Op]:
    return list(facts.program.ops())


def _holder(user: Op) -> Op:
    """The op on tensors that is `user`, or that has it in its body."""
    return next(
        op for op in (user, *user.ancestors) if op.parent is op.function or not op.parent or op.parent.dialect == "scf"
    )


def _steps(facts: Facts, axis: Axis) -> list[tuple[Op, Split | str]]:
    """Each user of an axis, with the split that carries the axis on or the reason why it ends."""
    found: list[tuple[Op, Split | str]] = []
    for use in axis.tensor.uses:
        if use[0].name == "tensor.dim":
            continue
        user = _holder(use[0])
        step = split_along(facts, user, axis)
        if isinstance(step, Split) and step.operands.get(use) != axis:
            step = "takes it a second time, whole"
        found.append((user, _STILL_SPLITS.get(step.kind, step) if isinstance(step, Split) else step))
    return found


def _path(facts: Facts, axis: Axis) -> list[Step]:
    end, path = facts[Independence, axis], list[Step]()
    while end:
        steps = _steps(facts, axis)
        if reason := next((step for user, step in steps if user is end and isinstance(step, str)), None):
            return [*path, Step(f"this op {reason}", end, axis.tensor)]
        onward = ((user, each) for user, step in steps if isinstance(step, Split) for each in step.results)
        user, axis = next((user, each) for user, each in onward if facts[Independence, each] is end)
        path.append(Step(f"it goes on as {axis}", user, axis.tensor))
    return path
