"""Putting a function's footprint together."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from analyses._copy_causes import Copying, Side, affinity_text, cause_of, is_carried
from analyses.commands import typical_size
from analyses.footprint._amounts import UNKNOWN, amount, device_name, greatest, shape_of, source_of
from analyses.footprint._bounds import Bounds
from analyses.footprint._contents import Contents, PlacedAccess, Site, Tensor
from analyses.footprint._held import STAGING, is_device_buffer
from analyses.footprint._layers import layer_of
from analyses.footprint._loading import Loading, named_parameters
from analyses.footprint._model_shapes import ModelShapes
from analyses.footprint._records import (
    Amount,
    Argument,
    CopyCommand,
    DeviceFootprint,
    Footprint,
    Layer,
    Process,
    Share,
    Weight,
)
from analyses.footprint._residents import Resident, Shapes, arguments_of, scratch_of
from analyses.footprint._runs import Run, RunCounts, runs_of
from analyses.footprint._timeline import Part, Placed, Timeline, on_devices, peak_of, total
from analyses.formulas import Formula
from analyses.sizes import size_of_type
from analyses.storage import Arguments, Handles, Origins, device_of, is_state
from dfx import Facts, InputError, Location
from dfx.dialects import Role, Slot, stream
from dfx.ir import Op, Value

_NOT_FINAL = ("stream.async.", stream.Pack.name, stream.Constants.name)


class _Parameter(NamedTuple):
    size: Formula
    shape: str


def footprints(
    facts: Facts, *, model: Facts | None = None, shapes: Shapes | None = None, bound: int | None = None
) -> list[Footprint]:
    """One for each public function of a program that is at the end of IREE's stream phase.

    `model` is about the program that it was made from, which has the tensors' own shapes, and also names the parameters
    that are not used. `bound` is the most that a dimension of an argument, or a number that depends on data, can be.
    `shapes` has the dimensions of arguments that the program never reads, by their index.
    """
    program = facts.program
    if early := next((name for name in program.op_names() if name.startswith(_NOT_FINAL)), None):
        advice = "dfx.device.memory takes it through the rest of IREE's passes"
        raise InputError(
            f"a footprint is read from scheduled IR, and this has {early}; {advice}", Location(program.name)
        )
    sizes = dict(facts.shared(Loading).parameters)
    types = named_parameters(model) if model else {}
    for name, type in types.items():
        sizes[name] = greatest([sizes.get(name, Formula()), size_of_type(type) or Formula()])
    named = {name: _Parameter(size, shape_of(types.get(name)) or str(size)) for name, size in sizes.items()}
    in_model = ModelShapes(facts, model)
    return [_footprint(facts, op, named, in_model, shapes or {}, bound) for op in facts.shared(_public_functions)]


def _public_functions(facts: Facts) -> list[Op]:
    functions = (op for op in facts.explorer.with_role(Role.FUNCTION) if op.has_body and op.symbol)
    return [
        op
        for op in functions
        if facts.explorer.is_open(op) and not any(outer.name.endswith("executable") for outer in op.ancestors)
    ]


def _footprint(
    facts: Facts,
    function: Op,
    named: Mapping[tuple[str, str], _Parameter],
    in_model: ModelShapes,
    shapes: Shapes,
    bound: int | None,
) -> Footprint:
    """`named` has each parameter, by its scope and key."""
    parameters = sum((each.size for each in named.values()), Formula())
    runs, arguments, loading = runs_of(facts, function), arguments_of(facts, function, shapes), facts.shared(Loading)
    weights, bounds = loading.weights, Bounds(facts, function, bound)
    timeline = Timeline(facts, function, runs, arguments, loading.key_in_call)
    timeline.placed = [_in_model_terms(each, in_model) for each in timeline.placed]
    peak_step, parts = peak_of(timeline)
    # What is not in use is a difference of sizes, whose worst case would be far too high.
    live = tuple(
        Share(buffer=buffer, size=bounds.amount(size) if is_in_use else amount(size), is_in_use=is_in_use)
        for buffer, size, is_in_use in parts
    )
    copies, written_back = _copies(facts, runs, timeline, arguments, in_model)
    unseen = [op for op, _ in runs.ops if _is_unseen(facts, op)]
    is_known = timeline.is_known and not runs.is_recursive and not unseen
    retained = loading.retained(function, facts.shared(_public_functions))
    is_merged = any(path.is_merged for path, _ in timeline.highs)

    def most_held(place: str | None = None) -> Formula:
        held = (
            [each for each in path.held if each.place == place] if place else on_devices(path)
            for path, _ in timeline.highs
        )
        return greatest(map(total, held)) if is_known else UNKNOWN

    def peak(place: str | None = None) -> Amount:
        return bounds.amount(most_held(place), is_upper_bound=is_merged)

    def process() -> Process:
        scratch = scratch_of(facts, function)
        in_call = sum((each.size for each in arguments.values()), loading.kept + retained + scratch + most_held())
        allocated = in_call if loading.peak == loading.kept else Formula.call("max", loading.peak, in_call)
        sizes = {each.size for path, _ in timeline.highs for each in on_devices(path)}.union(loading.allocations)
        return Process(
            total=bounds.amount(loading.constants + parameters + allocated, is_upper_bound=is_merged),
            constants=amount(loading.constants),
            parameters=amount(parameters),
            derived=amount(loading.kept),
            retained=bounds.amount(retained),
            load_peak=amount(loading.peak),
            scratch=bounds.amount(scratch),
            largest_allocation=bounds.amount(greatest(sizes) if is_known else UNKNOWN),
        )

    def copied(place: str | None = None) -> Amount:
        own = [(run, size) for run, size, copy in copies if run in runs.counted and place in (None, copy.device)]
        moved = sum((size * runs.counted[run] for run, size in own), Formula())
        is_bounded = any(run in runs.bounded for run, _ in own)
        return bounds.amount(UNKNOWN if runs.is_recursive or unseen else moved, is_upper_bound=is_bounded)

    names = {device_name(op) for op, _ in runs.ops if op.name == stream.CmdExecute.name}
    names |= {each.place for path, _ in timeline.highs for each in path.held} | {each.device for each in weights}
    return Footprint(
        function=f"@{function.symbol}",
        peak=peak(),
        process=process(),
        live=live if is_known else (),
        staging=peak(STAGING),
        argument_size=_sum(arguments.values()),
        weight_size=_sum(weights),
        copied=copied(),
        copies=tuple(copy for _, _, copy in copies),
        arguments=tuple(_arguments(facts, runs, arguments, written_back)),
        weights=tuple(
            Weight(
                name=each.name,
                layer=each.key and layer_of(each.key),
                is_derived=each.is_derived,
                size=amount(each.size),
                is_state=each.is_state,
                device=each.device,
            )
            for each in weights
        ),
        layers=_layers(named, weights, parts if is_known else None, bounds),
        devices=tuple(
            DeviceFootprint(
                name=name,
                peak=peak(name),
                copied=copied(name),
                weight_size=_sum(each for each in weights if each.device == name),
            )
            for name in sorted(name for name in names if name and name != STAGING)
        ),
        warnings=None,
        unknowns=tuple(dict.fromkeys(_unknowns(runs, timeline, unseen, bounds, retained))),
        steps=tuple(timeline.steps()),
        peak_step=peak_step,
        allocations=tuple(timeline.allocations()),
        buffers=tuple(buffer for buffer, _, _ in timeline.placed),
    )


def _in_model_terms(placed: Placed, in_model: ModelShapes) -> Placed:
    shape, note = in_model.describe(placed.tensor)
    library = placed.tensor.op.provenance.library
    return placed._replace(buffer=replace(placed.buffer, model_shape=shape, note=note, library_source=library))


def _layers(
    named: Mapping[tuple[str, str], _Parameter],
    weights: Iterable[Resident],
    live: Iterable[Part] | None,
    bounds: Bounds,
) -> tuple[Layer, ...]:
    """`live` is None if the peak is unknown."""
    parameters, derived, in_use = (defaultdict[str | None, Formula](Formula) for _ in range(3))
    shapes = defaultdict(list)
    for (_, key), parameter in sorted(named.items(), key=lambda item: item[0]):
        shapes[layer_of(key)].append(parameter.shape)
    for (_, key), parameter in named.items():
        parameters[layer_of(key)] += parameter.size
    for weight in weights:
        if weight.is_derived and weight.key:
            derived[layer_of(weight.key)] += weight.size
    for part in live or ():
        if part.is_in_use:
            in_use[part.buffer.layer] += part.size

    def cost(name: str) -> tuple[int, int]:
        size = parameters[name] + derived[name] + in_use[name]
        most = bounds.amount(size).most if size.number is None else size.number
        if most is not None:
            return 0, most
        return max(len(variables) for _, variables in size.terms), typical_size(size)

    names = [name for name in {**parameters, **derived, **in_use} if name]
    return tuple(
        Layer(
            name=name,
            parameters=amount(parameters[name]),
            parameter_shapes=tuple(shapes[name]),
            derived=amount(derived[name]),
            live=bounds.amount(UNKNOWN if live is None else in_use[name]),
        )
        for name in sorted(names, key=cost, reverse=True)
    )


def _sum(residents: Iterable[Resident]) -> Amount:
    return amount(sum((each.size for each in residents), Formula()))


def _is_unseen(facts: Facts, op: Op) -> bool:
    """Whether it calls code out of sight that takes or gives buffers, and so may allocate and copy."""
    callee, role = facts.explorer.callee(op), facts.explorer.role(op)
    is_call = role in (Role.CALL, Role.INDIRECT) and op.dialect != "stream" and ".call" in op.name
    return is_call and not (callee and callee.has_body) and any(map(is_device_buffer, (*op.operands, *op.results)))


def _unknowns(
    runs: RunCounts, timeline: Timeline, unseen: Sequence[Op], bounds: Bounds, retained: Formula
) -> Iterator[str]:
    def at(op: Op) -> str:
        return f" at {source}" if (source := source_of(op)) else ""

    yield from dict.fromkeys(
        f"the trip count of the loop{at(op)} cannot be told before the call" for op in runs.uncounted_loops
    )
    yield from dict.fromkeys(f"the function that is called{at(op)} is out of sight" for op in unseen)
    if runs.is_recursive:
        yield "a function calls itself"
    elif not timeline.is_known:
        yield "the allocations did not settle"

    def is_unknown(size: Formula) -> bool:
        return str(amount(size)) == "unknown" and bounds.amount(size).most is None

    if is_unknown(retained):
        yield "the size of the state depends on earlier calls"
    # An allocation has the line of the first tensor in it, which need not be the one to blame.
    sites = {each.site: None for path, _ in timeline.highs for each in path.held if is_unknown(each.size)}
    for site in sites:
        tensors = (each.tensor for each in timeline.placed if each.site.op is site and is_unknown(each.tensor.size))
        yield f"the size of what is allocated{at(next((each.op for each in tensors), site))} depends on data"


def _copies(
    facts: Facts, runs: RunCounts, timeline: Timeline, arguments: Mapping[Value, Resident], in_model: ModelShapes
) -> tuple[list[tuple[Run, Formula, CopyCommand]], set[Value | None]]:
    """Each copy with its size, and the arguments that whole results are copied into."""
    reader = _CopyReader(facts, timeline.contents, arguments)
    sides: dict[tuple[Op, int], list[PlacedAccess]] = {}
    for access in timeline.accesses:
        sides.setdefault((access.op, access.step), []).append(access)
    found, written_back = [], set()
    for run in runs.ops:
        if (op := run[0]).name != stream.CmdCopy.name:
            continue
        source, target = sides[op, timeline.step_of[run]]
        copying = reader.read(source, target)
        cause = cause_of(facts, copying)
        if copying.target.is_whole:
            written_back.add(copying.target.argument)
        tensors = [each for access in (source, target) if (each := timeline.contents.found.get(access))]
        given = (arguments[side.argument] for side in (copying.source, copying.target) if side.argument)
        named: list[Tensor | Resident] = [*tensors, *given]
        whole = next((each for each in named if each.shape and each.size == source.length), None)
        # A write-back has no line of its own, and takes that of the result.
        blamed = next((each for each in (op, *(tensor.op for tensor in tensors)) if each.source), op)
        copy = CopyCommand(
            size=amount(source.length),
            times=amount(runs.counted.get(run, runs.most[run]), is_upper_bound=run in runs.bounded),
            is_counted=run in runs.counted,
            shape=whole.shape if whole else None,
            model_shape=in_model.describe(whole)[0] if isinstance(whole, Tensor) else whole.shape if whole else None,
            cause=cause.text,
            remedy=cause.remedy,
            op=op,
            source=source_of(blamed),
            library_source=blamed.provenance.library,
            layer=next((each.layer for each in tensors if each.layer), None),
            device=device_name(op),
            step=source.step,
        )
        if typical_size(source.length) and runs.most[run] != Formula():
            found.append((run, source.length, copy))
    return found, written_back


class _CopyReader:
    """Describes the copies of one call, which must be given in the order of its steps."""

    def __init__(self, facts: Facts, contents: Contents, arguments: Mapping[Value, Resident]) -> None:
        self._facts, self._contents, self._arguments = facts, contents, arguments
        self._copied_from: dict[Tensor | None, PlacedAccess] = {}

    def read(self, source: PlacedAccess, target: PlacedAccess) -> Copying:
        made, origin = self._contents.found.get(target), self._copied_from.get(self._contents.found.get(source))
        is_new = bool(made and made.op is target.op and isinstance(target.storage, Site) and not self._is_piece(target))
        if is_new:
            self._copied_from[made] = source
        written = self._side(target)
        if not (is_new or written.argument or is_carried(self._facts, written.value)):
            written = written._replace(is_whole=False)  # its tensor is only the piece that it writes
        return Copying(
            source.op,
            self._side(source),
            written,
            is_new=is_new,
            is_changed=bool(made and made.last_change >= 0),
            is_source_overwritten=self._is_overwritten(source),
            is_put_back=origin is not None and (origin.storage, origin.bounds) == (target.storage, target.bounds),
        )

    def _side(self, access: PlacedAccess) -> Side:
        facts, value, storage = self._facts, access.captured, access.storage
        side = Side(value, True, stream.lifetime_of(value) == STAGING, affinity_text(device_of(facts, value)))
        if isinstance(storage, Value) and storage in self._arguments:
            return side._replace(is_whole=access.length == self._arguments[storage].size, argument=storage)
        if weight := facts.shared(Loading).weight_at(access):
            kind = "state" if isinstance(storage, Slot) and is_state(storage) else "constant"
            side = side._replace(weight=weight.name if weight.name.startswith("parameter") else f"the {kind} {storage}")
        if tensor := self._contents.found.get(access):
            return side._replace(is_whole=tensor.size == access.length)
        return side._replace(is_whole=access.bounds is not None or is_carried(facts, value))

    def _is_overwritten(self, read: PlacedAccess) -> bool:
        if isinstance(read.storage, Site):  # whose bytes other tensors may take over
            tensor = self._contents.found.get(read)
            return tensor is not None and tensor.last_change >= read.step
        return self._contents.last_write.get(read.storage, -1) >= read.step

    def _is_piece(self, write: PlacedAccess) -> bool:
        """Whether it writes one piece of a new tensor, as a concatenation does."""
        read = self._contents.next_read(write)
        if write.bounds is None or read is None or read.bounds is None:
            return write.bounds is None
        return typical_size(read.length) > typical_size(write.length)


def _arguments(
    facts: Facts, runs: RunCounts, arguments: Mapping[Value, Resident], written_back: set[Value | None]
) -> Iterator[Argument]:
    writes, donated = facts.shared(Handles).writes, facts.shared(Arguments).donated
    written = {
        origin
        for op, _ in runs.ops
        for write in writes.get(op, ())
        if op.name != stream.Dealloca.name
        for origin in facts[Origins, write.value]
    }
    for parameter, each in arguments.items():
        donation = "copied back" if parameter in written_back else "in place" if parameter in written else "unused"
        yield Argument(
            index=parameter.index,
            shape=each.shape,
            size=amount(each.size),
            is_overwritten=parameter in written,
            donation=donation if parameter in donated else None,
        )
