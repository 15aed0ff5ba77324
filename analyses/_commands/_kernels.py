"""What the device code of a dispatch does with its bindings. It needs `program.enter_executables()`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from dfx import Facts
from dfx.ir import Op, Value

SUBSPAN = "stream.binding.subspan"
LOAD, STORE = "iree_tensor_ext.dispatch.tensor.load", "iree_tensor_ext.dispatch.tensor.store"
GENERIC, SOFTMAX, SORT = "linalg.generic", "linalg.softmax", "iree_linalg_ext.sort"


@dataclass(frozen=True, kw_only=True)
class Kernel:
    executable: Op
    export: Op
    function: Op
    bindings: Sequence[Value]
    """The function's parameters for the resources of a dispatch, in their order."""

    def subspan(self, binding: int) -> Op | None:
        """The op that makes a tensor of a binding, if there is just one."""
        uses = self.bindings[binding].uses if binding < len(self.bindings) else ()
        return uses[0][0] if len(uses) == 1 and uses[0][0].name == SUBSPAN else None

    def tensor(self, binding: int) -> str | None:
        """Such as `128x64xf32`."""
        found = (subspan := self.subspan(binding)) and re.search(r":tensor<([^,>]*)", subspan.result.type.text)
        return found[1] if found else None

    def only_writes(self, binding: int) -> bool:
        """Whether it stores a whole tensor there, and loads nothing."""
        return (store := self._only_access(binding, STORE)) is not None and _is_whole(store.operand(0), store)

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
            maps_in_place(user, index, new) if user is new.home else within_rows and user.name == GENERIC
            for user, index in old.uses
        )

    def replaced_layer(self) -> int | None:
        """Which index of the first axis of its second binding it replaces by its first, if that is all that it does."""
        ops = [op for op in self.function.regions[0][0].ops[:-1] if op.name not in (SUBSPAN, "arith.constant")]
        if [op.name for op in ops] != [LOAD, LOAD, "iree_linalg_ext.scatter", STORE] or len(ops[2].operands) != 3:
            return None
        scatter, store = ops[2:]
        (part, indices, whole), body = scatter.operands, scatter.regions[0][0]
        overwrites = len(body.ops) == 1 and body.ops[0].operand(0) is body.arguments[0]
        is_one_layer = (part.type.shape or ())[:1] == (1,) and (part.type.shape or ())[1:] == (whole.type.shape or ())[
            1:
        ]
        places = [
            each.home.operand(0).home for each in (part, whole) if each.home.name == LOAD and _is_whole(each, each.home)
        ]
        if not (overwrites and is_one_layer and places == [self.subspan(0), self.subspan(1)]):
            return None
        if store.operands[:2] != (scatter.result, places[1].result) or scatter.attribute("dimension_map") != (0,):
            return None
        index = re.fullmatch(r"dense<(\d+)> : tensor<1(x1)?xi\d+>", str(indices.home.attributes.get("value")))
        return int(index[1]) if index and _is_whole(scatter.result, store) else None

    def _only_access(self, binding: int, name: str) -> Op | None:
        uses = subspan.result.uses if (subspan := self.subspan(binding)) else ()
        return uses[0][0] if len(uses) == 1 and uses[0][0].name == name else None


def _is_whole(tensor: Value, access: Op) -> bool:
    binding = access.operand(access.name == STORE)
    if not binding.type.text.endswith(f":{tensor.type.text}>"):
        return False
    dynamic = access.segment(len(access.attribute("operandSegmentSizes")) - 2)
    is_plain = not any(access.attribute("static_offsets")) and set(access.attribute("static_strides")) <= {1}
    return is_plain and [access.operand(index) for index in dynamic] == list(binding.home.operands[2:])


def maps_in_place(op: Op, index: int, result: Value) -> bool:
    if op.name != GENERIC:
        return (op.name == SOFTMAX and index == 0) or (op.name == SORT and index == result.index)
    maps, inputs = op.attributes["indexing_maps"].parts, len(op.segment(0))
    assert isinstance(maps, tuple)
    is_parallel = "reduction" not in str(op.attributes["iterator_types"])
    return is_parallel and index < inputs and maps[index] == maps[inputs + result.index]


def kernel_of(facts: Facts, dispatch: Op) -> Kernel | None:
    """None if it is no dispatch, has several entry points, or its code cannot be seen."""
    symbols = dispatch.attribute("entry_points", ())
    return facts.shared(_kernels).get(symbols[0].path) if len(symbols) == 1 else None


def _kernels(facts: Facts) -> dict[tuple[str | None, ...], Kernel]:
    found: dict[tuple[str | None, ...], Kernel] = {}
    for executable in facts.program.ops("stream.executable"):
        members = executable.walk()
        functions = {op.symbol: op for op in members if op.function is op and op.has_body}
        exports = [op for op in members if op.name == "stream.executable.export"]
        if len(exports) == 1 and (function := functions.get(exports[0].attribute("function_ref").path[0])):
            bindings = [each for each in function.regions[0][0].arguments if each.type.text == "!stream.binding"]
            kernel = Kernel(executable=executable, export=exports[0], function=function, bindings=bindings)
            found[executable.symbol, exports[0].symbol] = kernel
    return found
