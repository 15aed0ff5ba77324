"""Putting a function's footprint together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from analyses.footprint._amounts import UNKNOWN, amount, device_name, greatest, guess, source_of
from analyses.footprint._causes import Causes
from analyses.footprint._contents import Tensor
from analyses.footprint._held import STAGING
from analyses.footprint._peak import peak_of
from analyses.footprint._records import Amount, Argument, CopyCommand, DeviceFootprint, Footprint, Weight
from analyses.footprint._residents import Resident, arguments_of, weights_of
from analyses.footprint._runs import COPY, Run, RunCounts, runs_of
from analyses.footprint._timeline import Timeline, on_devices, total
from analyses.footprint._uses import Use
from analyses.formulas import Formula
from analyses.storage import Arguments, Handles, Origins
from dfx import Facts, InputError, Location
from dfx.dialects import Role
from dfx.ir import Op, Value

_NOT_FINAL = ("stream.async.", "stream.resource.pack", "stream.resource.constants")


def footprints(facts: Facts) -> list[Footprint]:
    """One for each public function of a program that is at the end of IREE's stream phase."""
    program, explorer = facts.program, facts.explorer
    if early := next((name for name in program.op_names() if name.startswith(_NOT_FINAL)), None):
        advice = "dfx.device.memory takes it through the rest of IREE's passes"
        raise InputError(
            f"a footprint is read from scheduled IR, and this has {early}; {advice}", Location(program.name)
        )
    functions = [op for op in explorer.with_role(Role.FUNCTION) if op.has_body and op.symbol and explorer.is_open(op)]
    return [
        _footprint(facts, op)
        for op in functions
        if not any(outer.name.endswith("executable") for outer in op.ancestors)
    ]


def _footprint(facts: Facts, function: Op) -> Footprint:
    runs, arguments, weights = runs_of(facts, function), arguments_of(facts, function), facts.shared(weights_of)
    timeline = Timeline(facts, function, runs, arguments)
    peak_step, live = peak_of(timeline)
    copies, written_back = _copies(facts, runs, timeline, arguments, weights)
    unseen = [op for op, _ in runs.ops if _is_unseen(facts, op)]
    is_known = timeline.is_known and not runs.is_recursive and not unseen
    is_merged = any(path.is_merged for path, _ in timeline.highs)

    def peak(place: str | None = None) -> Amount:
        held = (
            [each for each in path.held if each.place == place] if place else on_devices(path)
            for path, _ in timeline.highs
        )
        return amount(greatest(map(total, held)) if is_known else UNKNOWN, is_upper_bound=is_merged)

    def copied(place: str | None = None) -> Amount:
        own = [(run, size) for run, size, copy in copies if run in runs.counted and place in (None, copy.device)]
        moved = sum((size * runs.counted[run] for run, size in own), Formula())
        is_bounded = any(run in runs.bounded for run, _ in own)
        return amount(UNKNOWN if runs.is_recursive or unseen else moved, is_upper_bound=is_bounded)

    names = {device_name(op) for op, _ in runs.ops if op.name == "stream.cmd.execute"}
    names |= {each.place for path, _ in timeline.highs for each in path.held} | {each.device for each in weights}
    return Footprint(
        function=f"@{function.symbol}",
        peak=peak(),
        live=live if is_known else (),
        staging=peak(STAGING),
        argument_size=_sum(arguments.values()),
        weight_size=_sum(weights),
        copied=copied(),
        copies=tuple(copy for _, _, copy in copies),
        arguments=tuple(_arguments(facts, runs, arguments, written_back)),
        weights=tuple(
            Weight(name=each.name, size=amount(each.size), is_state=each.is_state, device=each.device)
            for each in weights
        ),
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
        unknowns=tuple(_unknowns(runs, timeline, unseen)),
        steps=tuple(timeline.steps()),
        peak_step=peak_step,
        allocations=tuple(timeline.allocations()),
        buffers=tuple(buffer for buffer, _, _ in timeline.placed),
    )


def _sum(residents: Iterable[Resident]) -> Amount:
    return amount(sum((each.size for each in residents), Formula()))


def _is_unseen(facts: Facts, op: Op) -> bool:
    """Whether it calls code out of sight that takes or gives buffers, and so may allocate and copy."""
    callee, role = facts.explorer.callee(op), facts.explorer.role(op)
    is_call = op.name.startswith(("util.call", "func.call")) and role is not None and not (callee and callee.has_body)
    return is_call and any(
        each.type.text.startswith(("!stream.resource", "!hal.buffer")) for each in (*op.operands, *op.results)
    )


def _unknowns(runs: RunCounts, timeline: Timeline, unseen: Sequence[Op]) -> Iterator[str]:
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
    sized = {each.site: None for path, _ in timeline.highs for each in path.held if str(amount(each.size)) == "unknown"}
    yield from dict.fromkeys(f"the size of what is allocated{at(op)} depends on data" for op in sized)


def _copies(
    facts: Facts, runs: RunCounts, timeline: Timeline, arguments: Mapping[Value, Resident], weights: Sequence[Resident]
) -> tuple[list[tuple[Run, Formula, CopyCommand]], set[Value | None]]:
    """Each copy with its size, and the arguments that whole results are copied into."""
    causes = Causes(facts, timeline.contents, arguments, weights)
    sides: dict[tuple[Op, int], list[Use]] = {}
    for use in timeline.uses:
        sides.setdefault((use.op, use.step), []).append(use)
    found, written_back = [], set()
    for position, run in enumerate(runs.ops):
        if (op := run[0]).name != COPY:
            continue
        source, target = sides[op, timeline.step_of[run]]
        cause = causes.of(source, target, is_in_loop=any(start <= position < end for start, end in runs.loops))
        written_back.add(cause.writes_back)
        tensors = [each for use in (source, target) if (each := timeline.contents.found.get(use))]
        named: list[Tensor | Resident] = [
            *tensors,
            *(each for value, each in arguments.items() if value in (source.storage, target.storage)),
        ]
        copy = CopyCommand(
            size=amount(source.length),
            times=amount(runs.counted.get(run, runs.most[run]), is_upper_bound=run in runs.bounded),
            is_counted=run in runs.counted,
            shape=next((each.shape for each in named if each.shape and each.size == source.length), None),
            cause=cause.text,
            remedy=cause.remedy,
            op=op,
            # A write-back has no line of its own, and takes that of the result.
            source=op.source or next((each.op.source for each in tensors if each.op.source), source_of(op)),
            device=device_name(op),
            step=source.step,
        )
        found += [(run, source.length, copy)] * bool(guess(source.length) and runs.most[run] != Formula())
    return found, written_back


def _arguments(
    facts: Facts, runs: RunCounts, arguments: Mapping[Value, Resident], written_back: set[Value | None]
) -> Iterator[Argument]:
    writes, donated = facts.shared(Handles).writes, facts.shared(Arguments).donated
    written = {
        origin
        for op, _ in runs.ops
        for write in writes.get(op, ())
        if op.name != "stream.resource.dealloca"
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
