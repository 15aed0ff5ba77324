"""How allocations are made, used, freed, handed over and lost in a state, and the faults that this finds."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from analyses._pointers import is_parameter, is_pointer
from analyses.alias import root_of
from analyses.ownership._variables import TrackedArray, is_summarized
from analyses.ownership._worlds import (
    DOUBTFUL,
    NOT_ON_HEAP,
    UNTRACKED,
    BufferInstance,
    Freed,
    IntSpan,
    Status,
    World,
    WorldSet,
    bounds_of,
    create,
    instances_of,
    is_counted,
    renumbered,
)
from analyses.ranges import IntegerRange, Range, width_of
from dfx import Facts
from dfx.ir import Op, Value


@dataclass(frozen=True, kw_only=True)
class Fault:
    """A use after free, a free of memory that is not on the heap, or a leak."""

    op: Op
    """The op that uses the memory; for a leak, the one at which the last pointer to it is lost."""
    pointer: Value
    """The operand of `op`; for a leak, the allocation."""
    allocation: Value
    """Where the memory is allocated, or comes into the function."""
    free: Op | None
    """The op that freed it or ended its scope; for a leak, one that frees it on another path, if there is any."""
    is_certain: bool
    """Whether some input reaches it. Otherwise the path to it may be infeasible."""
    is_leak: bool = False
    storage: str | None = None
    """For a free of memory that is not on the heap, where that is: "global" or "stack"."""


def is_certain(facts: Facts, state: WorldSet, faulty: Sequence[World], total: int, cause: Op) -> bool:
    """Whether one of the `faulty` worlds, out of `total`, can happen. `cause` is the free or the allocation."""
    dominates = facts.explorer.dominance.dominates
    if any(not (edge.target.ops and dominates(edge.target.ops[0], cause)) for edge in state.doubtful_edges):
        return False
    return len(faulty) == total or any(DOUBTFUL not in world and _callers_allow(facts, world) for world in faulty)


def _callers_allow(facts: Facts, world: World) -> bool:
    """Whether some caller surely passes what `world` assumes. Only the range of each single parameter is known."""
    explorer, narrowed = facts.explorer, []
    for name, value in world.items():
        if (
            isinstance(name, Value)
            and is_parameter(explorer, name)
            and isinstance(value, IntSpan | int)
            and width_of(name)
        ):
            passed = facts[IntegerRange, name]
            is_closed = explorer.calls_to(name.home) and not explorer.is_open(name.home)
            if is_closed and bounds_of(value) != passed.signed:
                narrowed.append(passed)
    return len(narrowed) <= 1 and all(passed == Range.full(passed.width) for passed in narrowed)


class Disposal(NamedTuple):
    """On some path `op` frees, returns or keeps an allocation."""

    site: Value
    op: Op


class UntrackedUse(NamedTuple):
    """`op` uses a pointer that the analysis has lost track of."""

    op: Op
    pointer: Value


class UntrackedCondition(NamedTuple):
    """`op` branches on an integer that the analysis has lost track of."""

    op: Op
    value: Value


Finding = Fault | Disposal | UntrackedUse | UntrackedCondition


class Heap:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.log: list[Finding] = []

    def allocate(self, state: WorldSet, site: Value, status: Status) -> WorldSet:
        def change(world: World) -> Iterator[World]:
            world[site] = create(world, site, status)
            yield world

        return state.changed([site, *instances_of(site)], change)

    def use(self, state: WorldSet, op: Op, pointer: Value) -> WorldSet:
        """Check a use of `pointer`. It is recorded only in a function whose summary is needed."""
        root = root_of(self.facts, pointer)
        worlds = state.worlds(state.with_statuses([root]))
        self.check(state, worlds, len(worlds), op, pointer)
        if not is_summarized(self.facts, op.function):
            return state
        return self.set_status(state, op, pointer, Status.USED)

    def free(self, state: WorldSet, op: Op, pointer: Value) -> WorldSet:
        worlds = state.worlds(state.with_statuses([root_of(self.facts, pointer)]))
        self.check_free(state, worlds, len(worlds), op, pointer)
        return self.set_status(state, op, pointer, Freed(op))

    def leave_scope(self, state: WorldSet, scope: Op, end: Op, pointer: Value) -> WorldSet:
        """The terminator `end` passes `pointer` out of an allocation scope, whose stack buffers end there."""
        worlds = state.worlds([root := root_of(self.facts, pointer)])
        ending = [
            world
            for world in worlds
            if world.get(world.get(root)) is Status.STACK and scope.contains(world[root].site.home)
        ]
        for world in ending:
            world[world[root]] = Freed(end)
        return state.replaced([root], worlds) if ending else state

    def set_status(self, state: WorldSet, op: Op, pointer: Value, status: Any) -> WorldSet:
        root = root_of(self.facts, pointer)
        worlds = state.worlds(variables := state.with_statuses([root]))
        changed = [self.mark(world, world.get(root), status, op) for world in worlds]
        return state.replaced(variables, worlds) if any(changed) else state

    def mark(self, world: World, instance: Any, status: Any, op: Op) -> bool:
        """Move an instance on to `status`, unless it is past that. Tells whether it changed."""
        had = world.get(instance) if isinstance(instance, BufferInstance) else UNTRACKED
        if had is UNTRACKED or isinstance(had, Freed) or had == status or had in NOT_ON_HEAP:
            return False
        if status is Status.USED and (had is not Status.BORROWED or is_counted(instance)):
            return False
        if status is not Status.USED:
            self.log.append(Disposal(instance.site, op))
        world[instance] = status
        return True

    def check(self, state: WorldSet, worlds: Sequence[World], total: int, op: Op, pointer: Value) -> None:
        """Log the frees that come before a use of `pointer` in `worlds`, which are some of `total`."""
        root = root_of(self.facts, pointer)
        faulty: dict[tuple[Op, Value], list[World]] = {}
        for world in worlds:
            instance = world.get(root, UNTRACKED)
            if isinstance(status := world.get(instance), Freed):
                faulty.setdefault((status.op, instance.site), []).append(world)
            elif UNTRACKED in (instance, status):
                self.log.append(UntrackedUse(op, pointer))
        always = sum(map(len, faulty.values())) == total
        for (free, site), cases in faulty.items():
            certain = is_certain(self.facts, state, cases, len(cases) if always else total, free)
            self.log.append(Fault(op=op, pointer=pointer, allocation=site, free=free, is_certain=certain))

    def check_free(self, state: WorldSet, worlds: Sequence[World], total: int, op: Op, pointer: Value) -> None:
        """Log where `op` frees what is not on the heap in `worlds`, which are some of `total`."""
        root = root_of(self.facts, pointer)
        faulty: dict[tuple[Status, Value], list[World]] = {}
        for world in worlds:
            if (status := world.get(world.get(root))) in NOT_ON_HEAP:
                faulty.setdefault((status, world[root].site), []).append(world)
        always = sum(map(len, faulty.values())) == total
        for (status, site), cases in faulty.items():
            certain = is_certain(self.facts, state, cases, len(cases) if always else total, site.home)
            self.log.append(
                Fault(op=op, pointer=pointer, allocation=site, free=op, is_certain=certain, storage=status.value)
            )

    def forget(self, state: WorldSet, dead: Iterable[Hashable], op: Op) -> WorldSet:
        """Drop variables, and the instances that nothing refers to any more."""
        names = [each for name in dead for each in (name.cells if isinstance(name, TrackedArray) else [name])]
        for factor in state.factors_of(names):
            gone = factor.variables.intersection(names)
            state = self.rewritten(state, gone, partial(self._without, gone, op), op)
        return state

    def _without(self, names: frozenset[Hashable], op: Op, world: World) -> list[World]:
        """A pointer that is untracked as it dies may have been the last one to its allocation."""
        for name in names:
            held = world.get(name)
            if UNTRACKED in (held, world.get(held)) and isinstance(name, Value) and is_pointer(name):
                self.log.append(UntrackedUse(op, name))
        return [{name: value for name, value in world.items() if name not in names}]

    def rewritten(
        self, state: WorldSet, variables: Iterable[Hashable], change: Callable[[World], Iterable[World]], op: Op
    ) -> WorldSet:
        """`state.changed`, for a change that may drop the last reference to an instance."""
        variables = list(variables)
        held: Iterable[Any] = (
            name for factor in state.factors_of(variables) for name in factor.variables if is_counted(name)
        )
        variables += [sibling for site in {name.site for name in held} for sibling in instances_of(site)]
        worlds = [new for world in state.worlds(variables) for new in change(world)]
        leaking: dict[Value, list[World]] = {}
        for world in worlds:
            referred = set(world.values())
            for name in [name for name in world if is_counted(name) and name not in referred]:
                if world[name] is not UNTRACKED and world.pop(name) is Status.OWNED:
                    leaking.setdefault(name.site, []).append(world)
        for site, cases in leaking.items():
            certain = is_certain(self.facts, state, cases, len(worlds), site.home)
            self.log.append(Fault(op=op, pointer=site, allocation=site, free=None, is_certain=certain, is_leak=True))
        return state.replaced(variables, list(map(renumbered, worlds)))
