"""Why a copy command is there, and what removes it, from what its two sides are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from analyses.footprint._amounts import device_name
from analyses.footprint._contents import Contents, Tensor
from analyses.footprint._residents import Resident
from analyses.footprint._uses import Site, Use
from analyses.storage import Arguments, Handles, Origins
from dfx import Facts
from dfx.ir import Value

_USE_DFX = "compile with `dfx compile`"
_SPLIT_LAYERS = "keep one array for each layer"


class Cause(NamedTuple):
    text: str
    remedy: str | None = None
    writes_back: Value | None = None
    """The argument that it copies a whole result into."""


class Causes:
    def __init__(
        self, facts: Facts, contents: Contents, arguments: Mapping[Value, Resident], weights: Sequence[Resident]
    ) -> None:
        self._facts, self._contents, self._arguments, self._weights = facts, contents, arguments, weights
        self._copied_from: dict[Tensor | None, Use] = {}

    def of(self, source: Use, target: Use, *, is_in_loop: bool) -> Cause:
        """Ask in the order of the steps."""
        if "staging" in target.value.type.text:
            return Cause("the host reads it, for a branch, an index or a size")
        if "staging" in source.value.type.text:
            return Cause("it comes from the host")
        if len(devices := {self._device(source), self._device(target)} - {None}) > 1:
            return Cause(f"it moves between the devices {' and '.join(sorted(map(str, devices)))}")
        made = self._contents.found.get(target)
        if made and made.op is target.op and isinstance(target.storage, Site) and not self._fills_part(target):
            self._copied_from[made] = source
            return self._of_new_value(source, target, made, is_in_loop=is_in_loop)
        name, is_whole = self._name(target) or "a larger tensor", self._is_whole(target)
        origin = self._copied_from.get(self._contents.found.get(source))
        if origin and not is_whole and (origin.storage, origin.start, origin.length) == target[3:6]:
            return Cause(f"a part that was copied out of {name} is put back", _SPLIT_LAYERS)
        if is_whole and isinstance(target.storage, Value) and target.storage in self._arguments:
            return Cause(f"a result is written back into {name}", None, target.storage)
        if is_whole and self._is_carried(target):
            return Cause("a loop's new value is put in the place of its old one")
        return Cause(f"it updates a part of {name}")

    def _of_new_value(self, source: Use, target: Use, made: Tensor, *, is_in_loop: bool) -> Cause:
        name, is_passed_on = self._name(source), self._is_passed_on(target)
        if not self._is_whole(source):
            return Cause(
                f"it takes a part out of {name or 'a larger tensor'}", _SPLIT_LAYERS if made.is_changed else None
            )
        if is_in_loop and self._is_carried(source):
            return Cause("a value that the loop carries is copied on each trip", _USE_DFX)
        if source.storage in self._facts.shared(Arguments).donated:
            if made.is_changed:
                return Cause(f"{name} is donated, but updated in a copy", _USE_DFX)
            if self._contents.last_write.get(source.storage, -1) >= source.step:
                return Cause(f"{name} is overwritten while its old value is still needed")
            return Cause(f"{name} is updated in place, and then copied", _USE_DFX)
        if name and isinstance(source.storage, Value) and (made.is_changed or (is_passed_on and not made.is_read)):
            remedy = f"donate it, or give `dfx compile` --donate={source.storage.index}"
            return Cause(f"{name} is not donated, so it is updated in a copy", remedy)
        if name:
            return Cause(f"{name} is {'updated in' if made.is_changed else 'passed on as'} a copy")
        if made.is_changed:
            return Cause("a value is updated in a copy, as it may be needed afterwards")
        return Cause("a value is wanted in a buffer of its own: as a result, as state, or for a loop to update")

    def _name(self, use: Use) -> str | None:
        if isinstance(use.storage, Value) and use.storage in self._arguments:
            return self._arguments[use.storage].name
        weights = (each for each in self._weights if use.storage in each.slots and each.offset in (None, use.start))
        if (weight := next(weights, None)) is None:
            return None
        kind = "state" if weight.is_state else "constant"
        return weight.name if weight.name.startswith("parameter") else f"the {kind} {use.storage}"

    def _is_whole(self, use: Use) -> bool:
        if isinstance(use.storage, Value) and use.storage in self._arguments:
            return use.length == self._arguments[use.storage].size
        if tensor := self._contents.found.get(use):
            return tensor.size == use.length
        return use.start is not None or self._is_carried(use)

    def _fills_part(self, write: Use) -> bool:
        """Whether it writes one piece of a new tensor, as a concatenation does."""
        read = self._contents.next_read(write)
        if write.start is None or read is None or read.start is None:
            return write.start is None
        return read.end - read.start > write.end - write.start

    def _is_carried(self, use: Use) -> bool:
        root, explorer = self._facts.shared(Handles).root(use.value), self._facts.explorer
        is_in_loop = explorer.dominance.on_cycle(root.block) or explorer.nesting.loop_around(root.block) is root.home
        return root.defining_op is None and is_in_loop

    def _is_passed_on(self, use: Use) -> bool:
        handles = self._facts.shared(Handles)
        users = (each.op for each in handles.uses_of[handles.root(use.value)])
        return any(not op.name.startswith(("stream.cmd", "stream.resource")) for op in users)

    def _device(self, use: Use) -> str | None:
        """An argument is on the device that imports it."""
        origins = [each for each in self._facts[Origins, use.value] if isinstance(each, Value)]
        imports = [op for each in origins if not each.defining_op for op, _ in each.uses if op.dialect == "stream"]
        names = {device_name(op) for op in (*imports[:1], *filter(None, (each.defining_op for each in origins)))}
        return names.pop() if len(names) == 1 else None
