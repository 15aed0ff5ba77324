"""What happens to allocations in a state: they are made, used, freed, handed over and lost."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from analyses.alias import root_of
from analyses.ownership._cells import Contents
from analyses.ownership._needed import is_summarized
from analyses.ownership._reports import Fault, is_certain
from analyses.ownership._states import State
from analyses.ownership._worlds import (
    UNTRACKED,
    Freed,
    Instance,
    Status,
    World,
    create,
    instances_of,
    is_counted,
    renumbered,
)
from dfx import Facts
from dfx.ir import Op, Value


class Disposal(NamedTuple):
    """On some path `op` frees, returns or keeps an allocation."""

    site: Value
    op: Op


class UntrackedUse(NamedTuple):
    """`op` uses a pointer that was given up on."""

    op: Op
    pointer: Value


Finding = Fault | Disposal | UntrackedUse


class Heap:
    def __init__(self, facts: Facts) -> None:
        self.facts = facts
        self.log: list[Finding] = []

    def allocate(self, state: State, site: Value, status: Status) -> State:
        def change(world: World) -> Iterator[World]:
            world[site] = create(world, site, status)
            yield world

        return state.changed([site, *instances_of(site)], change)

    def use(self, state: State, op: Op, pointer: Value) -> State:
        """Only a summary needs to know that a parameter was used."""
        root = root_of(self.facts, pointer)
        worlds = state.worlds(state.with_statuses([root]))
        self.check(state, worlds, len(worlds), op, pointer)
        if not is_summarized(self.facts, op.function):
            return state
        return self.set_status(state, op, pointer, Status.USED)

    def set_status(self, state: State, op: Op, pointer: Value, status: Any) -> State:
        root = root_of(self.facts, pointer)
        worlds = state.worlds(variables := state.with_statuses([root]))
        changed = [self.mark(world, world.get(root), status, op) for world in worlds]
        return state.replaced(variables, worlds) if any(changed) else state

    def mark(self, world: World, instance: Any, status: Any, op: Op) -> bool:
        """Move an instance on to `status`, unless it is past that. Tells whether it changed."""
        had = world.get(instance) if isinstance(instance, Instance) else UNTRACKED
        if had is UNTRACKED or isinstance(had, Freed) or had == status:
            return False
        if status is Status.USED and (had is not Status.BORROWED or is_counted(instance)):
            return False
        if status is not Status.USED:
            self.log.append(Disposal(instance.site, op))
        world[instance] = status
        return True

    def check(self, state: State, worlds: Sequence[World], total: int, op: Op, pointer: Value) -> None:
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

    def forget(self, state: State, dead: Iterable[Hashable], op: Op) -> State:
        """Drop variables, and the instances that nothing refers to any more."""
        names = [each for name in dead for each in (name.cells if isinstance(name, Contents) else [name])]
        for factor in state.factors_of(names):
            gone = factor.variables.intersection(names)
            state = self.rewritten(state, gone, partial(_without, gone), op)
        return state

    def rewritten(
        self, state: State, variables: Iterable[Hashable], change: Callable[[World], Iterable[World]], op: Op
    ) -> State:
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


def _without(names: frozenset[Hashable], world: World) -> list[World]:
    return [{name: value for name, value in world.items() if name not in names}]
