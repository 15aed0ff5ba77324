"""What a module needs while it loads, and what it keeps: its constants, parameters and derived weights."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sized
from typing import NamedTuple

from analyses.commands import typical_size
from analyses.footprint._amounts import UNKNOWN, SizeInOtherCall, device_name, greatest, in_terms_of_arguments
from analyses.footprint._contents import PlacedAccess, Site, Tensor
from analyses.footprint._held import HeldAllocation, Holding, Path
from analyses.footprint._residents import Resident
from analyses.footprint._runs import RunCounts, runs_of
from analyses.footprint._timeline import Timeline, on_devices, total
from analyses.formulas import Formula
from analyses.storage import Handles, Origins, is_state
from dfx import Facts
from dfx.dialects import Role, Slot, stream
from dfx.ir import Op, Type, Value
from dfx.solver import ANYTHING

_NAMED = re.compile(r'parameter\.named<(?:"([^"]*)"::)?"([^"]*)".*> : (tensor<.*>)')
_KERNEL = re.compile(r"dispatch_\d+_([a-z_]*[a-z])")


def named_parameters(facts: Facts) -> dict[tuple[str, str], Type]:
    """The type of each parameter that a model names, by its scope and key."""
    found = {}
    for op in facts.program.ops():
        value = op.attribute("initial_value") or op.attribute("value") if op.dialect != "arith" else None
        if value is not None and not isinstance(value, Sized) and (named := _NAMED.search(str(value))):
            found[named[1] or "", named[2]] = facts.program.type(named[3])
    return found


class Initializer(NamedTuple):
    function: Op
    runs: RunCounts
    timeline: Timeline
    kept: list[HeldAllocation]
    """What it leaves allocated, on the path that leaves most."""


class Loading:
    """Get it with `facts.shared(Loading)`. A constant or a parameter that the device can map is not allocated."""

    def __init__(self, facts: Facts) -> None:
        self._facts, explorer = facts, facts.explorer
        self.parameters: dict[tuple[str, str], Formula] = {}
        """How much of each is loaded or read, by its scope and key."""
        self._parts: dict[Value, list[Resident]] = defaultdict(list)
        """The parameters in each buffer."""
        self._read_parameters()
        buffers = {each.buffer: each.result_size for each in stream.TryMap.all(explorer)}
        buffers |= {each.buffer: each.buffer_size for each in stream.FileConstant.all(explorer)}
        self.constants = sum((self._size(size) for size in buffers.values()), Formula())
        self.peak, self.kept = Formula(), Formula()
        """The most bytes that are allocated at a time, and those that stay so."""
        self.allocations: list[Formula] = []
        self.initializers: list[Initializer] = []
        self._in_globals: dict[frozenset[Slot], Formula] = {}
        """The allocations that loading leaves, by the globals that hold each."""
        self._derived: dict[Op, list[Tensor]] = defaultdict(list)
        for function in explorer.with_role(Role.FUNCTION):
            if function.symbol is None and function.has_body:
                self._run(function)
        self.weights = list(self._weights())
        """What the initializers leave in globals. Globals that lie in one allocation count once."""
        self._by_slot: dict[object, list[Resident]] = defaultdict(list)
        for weight in self.weights:
            for slot in weight.slots:
                self._by_slot[slot].append(weight)

    def weight_at(self, access: PlacedAccess) -> Resident | None:
        """The weight that an access of a call is to."""
        own = self._by_slot.get(access.storage, ())
        return next((each for each in own if each.holds(access)), None)

    def key_in_call(self, access: PlacedAccess) -> str | None:
        weight = self.weight_at(access)
        return weight.key if weight else None

    def retained(self, function: Op, public: Iterable[Op]) -> Formula:
        """The most that earlier calls add to `kept`, by storing buffers of their own in globals.

        An earlier call of `function` is taken to have had the same dimensions; those of the others are only bounded.
        """
        stores = [(other, _in_globals(path)) for other in public for path in self._exit_paths(other)]
        sizes: dict[frozenset[Slot], list[Formula]] = defaultdict(list)
        own = {(slots, size) for other, stored in stores if other is function for slots, size in stored.items()}
        for other, stored in stores:
            for slots, size in stored.items():
                is_known = size.number is not None or (slots, size) in own
                sizes[slots].append(size if is_known else Formula(SizeInOtherCall(other, size)))
        added = sum(map(greatest, sizes.values()), Formula())
        # What loading left is freed in exchange, if every call that replaces one of its globals replaces them all.
        replaced = [frozenset[Slot]().union(*stored) for _, stored in stores]
        for slots, size in self._in_globals.items():
            touching = [each for each in replaced if each & slots]
            if touching and all(slots <= each for each in touching):
                exchanged = sum((greatest(each) for held, each in sizes.items() if held <= slots), Formula())
                added -= (
                    size if exchanged.is_at_least(size) else exchanged if size.is_at_least(exchanged) else Formula()
                )
        return added

    def _exit_paths(self, function: Op) -> Iterator[Path]:
        for end in self._facts.explorer.control_flow.exits(function):
            if (paths := self._facts[Holding, end.ops[-1]]) is not ANYTHING:
                yield from (path for path in paths if path.function is function)

    def _size(self, value: Value) -> Formula:
        return in_terms_of_arguments(self._facts, value, ())

    def _read_parameters(self) -> None:
        explorer = self._facts.explorer
        for load in stream.CmdParameterLoad.all(explorer):
            for result, key, start, size in zip(load.op.results, load.keys, load.key_offsets, load.result_sizes):  # noqa: B905
                self._add_parameter(result, load.scope, key, start, self._size(size), None)
        for read in (*stream.CmdParameterGather.all(explorer), *stream.CmdParameterRead.all(explorer)):
            for key, start, at, size in zip(
                read.keys, read.key_offsets, read.target_offsets, read.target_lengths, strict=True
            ):
                self._add_parameter(read.target, read.scope, key, start, self._size(size), self._size(at).number)

    def _add_parameter(
        self, buffer: Value, scope: Value | None, key: Value, start: Value, size: Formula, offset: int | None
    ) -> None:
        scope_text, key_text = (str(each.home.attribute("value", "?")) if each else "" for each in (scope, key))
        known = self.parameters.get((scope_text, key_text), Formula())
        self.parameters[scope_text, key_text] = greatest([known, self._size(start) + size])
        name = "parameter " + "::".join(filter(None, (scope_text, key_text)))
        for origin in self._facts[Origins, buffer]:
            self._parts[origin].append(Resident(name, size, offset=offset, key=key_text))

    def _run(self, initializer: Op) -> None:
        runs = runs_of(self._facts, initializer)
        timeline = Timeline(self._facts, initializer, runs, {}, self._key_at)
        for storage, tensors in timeline.contents.current.items():
            if isinstance(storage, Site):
                self._derived[storage.op] += tensors
        ends = [self._facts[Holding, end.ops[-1]] for end in self._facts.explorer.control_flow.exits(initializer)]
        if not timeline.is_known or runs.is_recursive or any(paths is ANYTHING for paths in ends):
            self.peak = self.kept = UNKNOWN
            return
        highs = [_allocated(path) for path, _ in timeline.highs]
        self.allocations += {each.size for held in highs for each in held}
        self.peak = greatest([self.peak, self.kept + greatest(map(total, highs))])
        self.kept += greatest(total(_allocated(path)) for paths in ends for path in paths)
        at_exits = (_allocated(path) for paths in ends for path in paths)
        kept = max(at_exits, key=lambda held: typical_size(total(held)), default=[])
        self.initializers.append(Initializer(initializer, runs, timeline, kept))
        if len(left := list(self._exit_paths(initializer))) == 1:
            self._in_globals |= _in_globals(left[0])

    def _key_at(self, access: PlacedAccess) -> str | None:
        parts = (part for origin in self._facts[Origins, access.captured] for part in self._parts.get(origin, ()))
        return next((part.key for part in parts if part.holds(access)), None)

    def _weights(self) -> Iterator[Resident]:
        facts, by_storage = self._facts, dict[frozenset[Value], set[Slot]]()
        for slot in facts.shared(Handles).globals:
            stores = [
                flow for flow in facts.explorer.flows_to(slot) if flow.op.function and not flow.op.function.symbol
            ]
            origins = frozenset(
                each for flow in stores for each in facts[Origins, flow.source] if isinstance(each, Value)
            )
            if origins:
                by_storage.setdefault(origins, set()).add(slot)
        for origins, slots in by_storage.items():
            yield from self._weights_in(origins, frozenset(slots))

    def _weights_in(self, origins: frozenset[Value], slots: frozenset[Slot]) -> Iterator[Resident]:
        """A constant has two origins: it is mapped if the device can, and else allocated."""
        first = max(origins, key=lambda origin: origin.home.index)
        rows = [(origin, self._facts.explorer.row(origin.home).byte_sizes) for origin in origins]
        sizes = [each for origin, stated in rows if stated and (each := stated(origin.home).get(origin))]
        rest = greatest(map(self._size, sizes)) if sizes else UNKNOWN
        names = sorted(map(str, slots))
        name = ", ".join(names) if len(names) <= 2 else f"{', '.join(names[:2])} and {len(names) - 2} more"
        whole = Resident(name, rest, None, device_name(first.home), any(map(is_state, slots)), slots)
        derived = [] if first in self._parts else [each for each in self._derived[first.home] if each.parameter]
        for part in (*self._parts.get(first, ()), *map(_derived_weight, derived)):
            yield part._replace(device=whole.device, is_state=whole.is_state, slots=slots)
            rest -= part.size
        if rest != Formula():
            yield whole._replace(size=rest)


def _allocated(path: Path) -> list[HeldAllocation]:
    return [each for each in on_devices(path) if each.site.name != stream.CmdParameterLoad.name]


def _in_globals(path: Path) -> dict[frozenset[Slot], Formula]:
    found = ((frozenset(slot for slot in each.holders if isinstance(slot, Slot)), each) for each in _allocated(path))
    return {slots: each.size for slots, each in found if slots}


def _derived_weight(tensor: Tensor) -> Resident:
    """IREE names a kernel after its main op, as in `dispatch_0_elementwise_transpose_256x1024_f32`."""
    symbols = tensor.op.attribute("entry_points")
    kernel = _KERNEL.search(symbols[0].path[-1]) if symbols else None
    done = kernel[1].replace("_", " ") if kernel else "a dispatch" if symbols else "a copy"
    name = f"{tensor.parameter} after {done}"
    return Resident(name, tensor.size, tensor.shape, offset=tensor.start, key=tensor.parameter, is_derived=True)
