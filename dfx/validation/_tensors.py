"""Arguments and parameters for a compiled module, and the comparison of what it returns."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any

import numpy as np

from analyses.footprint import named_parameters
from analyses.storage import Arguments, Origins, declared_type
from dfx._facts import Facts
from dfx.dialects import Role, stream
from dfx.ir import Type, Value
from dfx.toolchain._runtime import BUFFER, ELEMENTS, FENCE, Array, Call, Return
from dfx.validation._coverage import Coverage
from dfx.validation._inputs import constants_in, entry_points, shown

_EXTENTS = (8, 8, 3, 1, 16, 5)
"""One for each round of calls: the size of every dynamic dimension."""
_TOLERANCES = {"f16": 1e-2, "bf16": 5e-2, "f64": 1e-9}
_TOLERANCE = 1e-4
"""Against the largest element of a tensor, as other code may round in another order."""
_INDEXING = ("index_cast", "index_castui", "gather", "scatter", "while", "cond_br")
"""How the names end of the ops by which a number can become an address or a trip count."""
_Shape = tuple[str, tuple[int | None, ...]]


class Interface:
    """What the callers of a module must know, read from its stream IR."""

    def __init__(self, facts: Facts) -> None:
        facts, imported = facts.with_executables(), dict[Value, Type]()
        self._constants = sorted(each for each in facts.shared(constants_in) if abs(each) < 1e4)
        self._has_indices = any(
            op.name.endswith(_INDEXING) and not (op.operands and op.operand(0).type.text == "index")
            for op in facts.program.ops()
        )
        for each in stream.Import.all(facts.explorer):
            imported = dict.fromkeys(facts[Origins, each.buffer], each.tensor_type) | imported
        self.functions: dict[str, list[_Shape | str]] = {}
        """For each parameter, the element type and shape of its tensor, or else its own type."""
        self.donated: dict[str, set[int]] = defaultdict(set)
        for function in entry_points(facts):
            if function.parent is facts.program.module:
                self.functions[str(function.symbol)] = [
                    _shape(
                        imported.get(each) or declared_type(facts, function, each.index, is_result=False) or each.type
                    )
                    if each.type.text == "!hal.buffer_view"
                    else each.type.text
                    for each in function.regions[0][0].arguments
                ]
        for argument in facts.shared(Arguments).donated:
            self.donated[str(argument.home.symbol)].add(argument.index)
        devices = [op for op in facts.explorer.with_role(Role.GLOBAL) if str(op.attribute("type")) == "!hal.device"]
        targets = re.findall(r'device\.target<"(\w+)"', " ".join(str(op.attribute("initial_value")) for op in devices))
        self.devices = max(len(devices), 1)
        self.drivers = targets[:1] if targets and targets[0] != "local" else ["local-sync", "local-task"]

    def calls(self, functions: Collection[str], coverage: Coverage) -> list[Call]:
        """Some rounds, each with one call of each function. Later ones have edge values, where those are safe."""
        generator, found = np.random.default_rng(0), []
        has_indices, near = self._has_indices, [each + step for each in (0, *self._constants) for step in (-1, 0, 1)]
        for trial, extent in enumerate(_EXTENTS):
            edges = near if trial >= len(_EXTENTS) // 2 else []
            for name in functions:
                try:
                    made = [_argument(each, extent, edges, has_indices, generator) for each in self.functions[name]]
                    found.append(Call(name, made))
                except KeyError as error:
                    coverage.could_not(f"@{name}", f"no argument of the type {error.args[0]} can be made up")
        return found


def _shape(type: Type) -> _Shape | str:
    if type.element is None or type.shape is None:
        return type.text
    return re.sub(r"^[su]i", "i", type.element.text), type.shape


def _argument(type: _Shape | str, extent: int, edges: list[float], has_indices: bool, generator: Any) -> Any:
    """An integer that may be an index is 0 or 1, as one out of bounds could have any effect."""
    if type in (FENCE, BUFFER):
        return type
    element, shape = (type.replace("index", "i64"), ()) if isinstance(type, str) else type
    storage, _ = ELEMENTS[element]
    sizes = [extent if size is None else size for size in shape]
    is_integer = element.startswith("i")
    if is_integer:
        low, high = (0, 2) if has_indices or element == "i1" else (-9, 10) if edges else (0, 5)
        numbers = generator.integers(low, high, sizes)
    else:
        numbers = generator.standard_normal(sizes, np.float32)
    if edges and not (is_integer and (has_indices or element == "i1")):
        numbers = np.where(generator.random(sizes) < 0.25, generator.choice(edges, sizes), numbers)
    if isinstance(type, str):
        return int(numbers) if is_integer else float(numbers)
    return _array(element, np.asarray(numbers), storage)


def _array(element: str, numbers: Any, storage: str) -> Array:
    if element == "bf16":
        numbers = numbers.astype(np.float32).view(np.uint32) >> 16
    return Array(element, np.array(numbers.astype(np.int64) if element[0] == "i" else numbers).astype(storage))


def random_parameters(model: Facts) -> dict[tuple[str, str], Array]:
    """Random contents for those that the model names. They are small, so that deep networks stay finite."""
    generator, found = np.random.default_rng(1), {}
    for name, type in named_parameters(model).items():
        if (element := _shape(type)[0]) in ELEMENTS:
            numbers = generator.random([size or 0 for size in type.shape or ()], np.float32)
            numbers = numbers * 2 if element[0] == "i" else (numbers - 0.25) / 8
            found[name] = _array(element, np.asarray(numbers), ELEMENTS[element][0])
    return found


def difference(right: Return, seen: Return, again: Return, *, ignored_arguments: Collection[int]) -> str | None:
    """An element on which `right` and `again` differ comes from memory that was never written, and may be anything."""
    if len(seen.results) != len(right.results):
        return f"it has {len(seen.results)} results, and not {len(right.results)}"
    parts = {
        "result {}": "results",
        "afterwards, argument {}": "arguments",
        "result {} of the call before": "earlier_results",
    }
    for label, field in parts.items():
        for index, values in enumerate(zip(*(getattr(each, field) for each in (right, seen, again)), strict=False)):
            if not (field == "arguments" and index in ignored_arguments) and (how := _how_it_differs(*values)):
                return f"{label.format(index)} {how}"
    return None


def _numbers(held: Any) -> Any:
    if not isinstance(held, Array):
        return np.array(np.nan if held is None else held)
    return (held.stored.astype(np.uint32) << 16).view(np.float32) if held.element == "bf16" else held.stored


def _how_it_differs(right: Any, seen: Any, again: Any) -> str | None:
    old, new, other = map(_numbers, (right, seen, again))
    if old.shape != other.shape:
        return None
    if old.shape != new.shape or old.dtype != new.dtype:
        return f"is {_described(seen)}, and not {_described(right)}"
    if old.dtype.kind in "iu":
        wrong = old != new
    else:
        tolerance = _TOLERANCES.get(getattr(right, "element", ""), _TOLERANCE)
        scale = float(np.abs(old[np.isfinite(old)]).max(initial=0))
        wrong = ~np.isclose(new, old, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
    wrong &= np.isclose(old, other, rtol=0, atol=0, equal_nan=True)
    if not wrong.any():
        return None
    first = tuple(map(int, np.argwhere(wrong)[0]))
    count = f"differs in {wrong.sum():,} of {wrong.size:,} elements: at {list(first)} it " if old.ndim else ""
    return f"{count}is {new[first]}, and not {old[first]}"


def _described(held: Any) -> str:
    return "x".join([*map(str, held.stored.shape), held.element]) if isinstance(held, Array) else str(held)


def shown_arguments(call: Call) -> str:
    def text(argument: Any) -> str:
        if not isinstance(argument, Array):
            return str(argument)
        numbers = _numbers(argument).ravel()[:16].tolist()
        return f"{_described(argument)}={shown([f'{each:.4g}' for each in numbers])}"

    return ", ".join(map(text, call.arguments))
