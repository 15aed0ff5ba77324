"""A set of worlds, kept as a product of independent factors, and the lattice of such sets.

This is online decomposition (Singh, Püschel and Vechev, 2017): factors are multiplied when an op or a merge relates
their variables, and split again when variables stop varying. An allocation's instance shares a factor with all that
refer to it, so that each world can tell when the last reference goes.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from analyses.ownership._worlds import DOUBTFUL, UNTRACKED, Instance, Span, World, doubted, is_counted
from dfx.explorer import Edge
from dfx.graphs import reachable
from dfx.ir import Value
from dfx.solver import Flat, Lattice, Map, PersistentMap

MOST_WORLDS = 256  # in one factor
_MOST_GUARDS = 8
_Frozen = frozenset[tuple[Any, Any]]


class Factor(NamedTuple):
    variables: frozenset[Hashable]
    worlds: frozenset[_Frozen]


class State:
    """`guards` are the edges on every path here that may never be taken. `==` is identity."""

    __slots__ = ("factors", "guards")

    def __init__(self, factors: PersistentMap[Any, Any], guards: tuple[Edge, ...] = ()) -> None:
        self.factors, self.guards = factors, guards

    def equals(self, other: State) -> bool:
        if self is other or self in (UNREACHABLE, UNKNOWN) or other in (UNREACHABLE, UNKNOWN):
            return self is other
        return self.guards == other.guards and self.factors == other.factors

    def factors_of(self, variables: Iterable[Hashable]) -> list[Factor]:
        found, get = {}, self.factors.get
        for variable in variables:
            if factor := get(variable):
                found[id(factor)] = factor
        return list(found.values())

    def worlds(self, variables: Iterable[Hashable]) -> list[World]:
        """All the ways that `variables`, and those that depend on them, can be."""
        return _product(self.factors_of(variables))

    def with_statuses(self, variables: Iterable[Hashable]) -> list[Hashable]:
        """`variables`, and the parameters' instances that they may hold, which can be in other factors."""
        names = dict.fromkeys(variables)
        held = (item for factor in self.factors_of(names) for world in factor.worlds for item in world)
        return [*names, *{value for name, value in held if name in names and isinstance(value, Instance)}]

    def changed(self, variables: Iterable[Hashable], change: Callable[[World], Iterable[World]]) -> State:
        """With each world of `variables` replaced by those that `change` makes of it. It may alter its argument."""
        variables = list(variables)
        return self.replaced(variables, [new for world in self.worlds(variables) for new in change(world)])

    def replaced(self, variables: Iterable[Hashable], worlds: Sequence[World]) -> State:
        if not worlds:
            return UNREACHABLE
        old = self.factors_of(variables)
        changes: dict[Hashable, Any] = {name: self.factors.default for factor in old for name in factor.variables}
        changes |= {name: factor for factor in _factored(worlds) for name in factor.variables}
        factors = self.factors | changes
        return self if factors is self.factors else State(factors, self.guards)

    def guarded(self, edge: Edge) -> State:
        return self if edge in self.guards else State(self.factors, (*self.guards, edge)[-_MOST_GUARDS:])


START = State(Map(object, Flat()).best)
UNREACHABLE, UNKNOWN = State(START.factors), State(START.factors)


class WorldSets(Lattice[State]):
    best, worst = UNREACHABLE, UNKNOWN

    def join(self, a: State, b: State, /) -> State:
        """`a` itself if `b` adds nothing to it."""
        if a is UNREACHABLE or b is UNKNOWN:
            return b
        if b is UNREACHABLE or a is UNKNOWN or a is b:
            return a
        guards = tuple(edge for edge in a.guards if edge in b.guards)
        if differing := a.factors.differences(b.factors):
            ours, theirs = (_worlds_past(each, guards, differing) for each in (a, b))
            lost = {name for world in theirs for name, value in world.items() if value is UNTRACKED}
            if (
                guards != a.guards
                or any(ours[0].get(name) is not UNTRACKED for name in lost)
                or not _covers(ours, theirs)
            ):
                return State(a.replaced(differing, ours + theirs).factors, guards)
        return a if guards == a.guards else State(a.factors, guards)

    def covers(self, a: State, b: State, /) -> bool:
        return self.join(a, b) is a

    def show(self, value: State, /) -> str:
        if value is UNREACHABLE or value is UNKNOWN:
            return "unreachable" if value is UNREACHABLE else "unknown"
        return f"{sum(isinstance(name, Instance) for name in value.factors)} buffers"


def _worlds_past(state: State, guards: tuple[Edge, ...], variables: list[Hashable]) -> list[World]:
    """What only one side of a merge brings is doubtful, if that side may never be taken."""
    worlds = state.worlds(variables)
    return worlds if len(guards) == len(state.guards) else list(map(doubted, worlds))


def _product(factors: Sequence[Factor]) -> list[World]:
    worlds: list[World] = [{}]
    for factor in factors:
        parts = list(map(dict, factor.worlds))
        if len(worlds) * len(parts) > MOST_WORLDS:
            parts = _fewer(parts, MOST_WORLDS // len(worlds))
        if len(parts) == 1:
            for world in worlds:
                world.update(parts[0])
        else:
            worlds = [world | part for world in worlds for part in parts]
    return worlds


def _factored(worlds: Sequence[World]) -> list[Factor]:
    """Each group of variables that is the same in all worlds becomes a factor, and the rest another."""
    if len(worlds) > 1:
        worlds = _simplified(worlds)
    first, fixed = worlds[0], []
    varying = {name for world in worlds[1:] for name, _ in world.items() ^ first.items()} - {DOUBTFUL}
    links: dict[Hashable, list[Hashable]] = {name: [] for name in (*first, *varying) if name is not DOUBTFUL}
    for name, value in {item for world in worlds for item in world.items() if is_counted(item[1])}:
        links[name].append(value)
        links.setdefault(value, []).append(name)
    varying = set(reachable(varying, links.__getitem__))
    placed = set(varying)
    for name in links:
        if name not in placed:
            group = frozenset(reachable([name], links.__getitem__))
            placed |= group
            fixed.append(Factor(group, frozenset([frozenset((each, first[each]) for each in group)])))
    if not varying:
        return fixed
    rest = [{name: value for name, value in world.items() if name in varying or name is DOUBTFUL} for world in worlds]
    if len(rest) > MOST_WORLDS:
        return fixed + _factored(_fewer(rest, MOST_WORLDS))
    return [*fixed, Factor(frozenset(varying), frozenset(frozenset(world.items()) for world in rest))]


def _fewer(worlds: list[World], most: int) -> list[World]:
    """Give up on the integers that vary, and if that is not enough, on the pointers too."""
    varying = {name for world in worlds for name, _ in world.items() ^ worlds[0].items()} - {DOUBTFUL}
    memory = {name for world in worlds for name, value in world.items() if Instance in (type(name), type(value))}
    wide = {name for name in varying - memory if not (isinstance(name, Value) and name.type.text == "i1")}
    for names in (wide, varying - memory):
        if len(found := _simplified([{**world, **dict.fromkeys(names, UNTRACKED)} for world in worlds])) <= most:
            return found
    return _simplified([{**worlds[0], **dict.fromkeys(varying | memory, UNTRACKED)}])


def _simplified(worlds: Sequence[World]) -> list[World]:
    """The same set, in fewer worlds. A variable that is untracked in one is so in all."""
    lost = {name for world in worlds for name, value in world.items() if value is UNTRACKED}
    lost |= {value for world in worlds for name in lost if is_counted(value := world.get(name))}
    distinct = {frozenset((world | dict.fromkeys(lost, UNTRACKED)).items()) for world in worlds}
    found = [
        dict(world) for world in distinct if (DOUBTFUL, True) not in world or world - {(DOUBTFUL, True)} not in distinct
    ]
    for name in {name for world in found for name, value in world.items() if isinstance(value, Span)}:
        found = _with_spans_merged(found, name)
    return found


def _with_spans_merged(worlds: list[World], name: Hashable) -> list[World]:
    """Worlds that differ only in adjoining values of `name` become one. A number adjoins only an input's span."""
    groups: dict[Any, list[tuple[int, int]]] = {}
    merged = []
    for world in worlds:
        if isinstance(value := world.get(name), Span | int):
            low, high, is_lost = value if isinstance(value, Span) else (value, value, False)
            groups.setdefault((frozenset(world.items() - {(name, value)}), is_lost), []).append((low, high))
        else:
            merged.append(world)
    for (rest, is_lost), spans in groups.items():
        joined: list[tuple[int, int]] = []
        for low, high in sorted(spans):
            if joined and low <= joined[-1][1] + 1:
                low, high = joined[-1][0], max(high, joined.pop()[1])
            joined.append((low, high))
        merged += [{**dict(rest), name: low if low == high else Span(low, high, is_lost)} for low, high in joined]
    return merged


def _covers(ours: list[World], theirs: list[World]) -> bool:
    known = {frozenset(world.items()) for world in ours}
    return all(frozenset(new.items()) in known or any(_includes(old, new) for old in ours) for new in theirs)


def _includes(old: World, new: World) -> bool:
    for name, _ in old.items() ^ new.items():
        had, has = old.get(name), new.get(name)
        if name is DOUBTFUL or had is UNTRACKED:
            if name is DOUBTFUL and had:
                return False
        elif not (isinstance(had, Span) and isinstance(has, Span | int)):
            return False
        else:
            low, high = has[:2] if isinstance(has, Span) else (has, has)
            if not had.low <= low <= high <= had.high:
                return False
    return True
