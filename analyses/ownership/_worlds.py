"""The states of the ownership analysis, and their lattice.

A world gives a value to each tracked variable of a function at one point:

| Variable | Holds |
| --- | --- |
| A pointer | An BufferInstance, or 0 for null |
| An BufferInstance | Its Status, or Freed |
| An integer, a ArrayCell or a ResultSlot | A number, a IntSpan, or the BufferInstance whose address it is |

Any variable can also be UNTRACKED.

A state is a set of worlds, kept as a product of independent factors. This is online decomposition (Singh, Püschel and
Vechev, 2017): factors are multiplied when an op or a merge relates their variables, and split again when variables stop
varying. An instance shares a factor with all that refer to it, so that a world can tell when its last reference goes.
"""

from __future__ import annotations

import enum
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from dfx.explorer import Edge
from dfx.graphs import reachable
from dfx.ir import Op, Value
from dfx.solver import Flat, Lattice, Map, PersistentMap


class BufferInstance(NamedTuple):
    """The buffer from one run of the op that defines `site`. Those that are still referred to are numbered from 0."""

    site: Value
    number: int


class ArrayCell(NamedTuple):
    """An element of a small local array of integers."""

    site: Value
    position: int
    kind: str = "cell"  # which also keeps it from being equal to an BufferInstance


class ResultSlot(NamedTuple):
    """The variable for one result of the function."""

    number: int


class Status(enum.StrEnum):
    OWNED = "live"
    """The function must free it, return it, or hand it to someone who keeps it."""
    BORROWED = "borrowed"
    USED = "borrowed and used"
    KEPT = "kept out of sight"
    STACK = "stack"
    """Nobody may free it. It ends with its allocation scope."""
    GLOBAL = "global"
    """Nobody may free it, and it never ends."""


NOT_ON_HEAP = (Status.STACK, Status.GLOBAL)


class Freed(NamedTuple):
    op: Op
    """The free, or for a stack buffer the terminator that ended its scope."""


class IntSpan(NamedTuple):
    """Any number from `low` to `high`, read as signed."""

    low: int
    high: int
    is_lost: bool
    """Whether some of them may be impossible, for a reason that is not tracked. Otherwise some input gives each."""


class _Marker(enum.StrEnum):
    UNTRACKED = "untracked"
    DOUBTFUL = "doubtful"


UNTRACKED = _Marker.UNTRACKED
"""What a variable becomes when there are too many worlds to keep apart."""
DOUBTFUL = _Marker.DOUBTFUL
"""A key that a world has if it may be impossible."""

World = dict[Any, Any]
_MOST_INSTANCES = 4  # of one site at a time


def passed_in(parameter: Value) -> BufferInstance:
    """The one instance of a parameter. It lasts for the whole call, so nothing needs to know who refers to it."""
    return BufferInstance(parameter, -1)


def is_counted(value: object) -> bool:
    """Whether it is an instance that ends with its last reference."""
    return isinstance(value, BufferInstance) and value.number >= 0


def instances_of(site: Value) -> list[BufferInstance]:
    return [BufferInstance(site, number) for number in range(_MOST_INSTANCES)]


def create(world: World, site: Value, status: object) -> Any:
    """Add a new instance of `site` to `world`, and give it; UNTRACKED if there is no room."""
    instance = next((each for each in instances_of(site) if each not in world), None)
    if instance is not None:
        world[instance] = status
    return instance or UNTRACKED


def renumbered(world: World) -> World:
    """`world` with no gaps in the numbers of each site's instances, so that equivalent worlds are equal."""
    counted = sorted((name for name in world if is_counted(name)), key=lambda name: name.number)
    if all(name.number == 0 or name._replace(number=name.number - 1) in world for name in counted):
        return world
    seen: Counter[Value] = Counter()
    names = {}
    for name in counted:
        names[name] = name._replace(number=seen[name.site])
        seen[name.site] += 1
    return {names.get(name, name): names.get(value, value) for name, value in world.items()}


def bounds_of(number: int | IntSpan) -> tuple[int, int]:
    return (number.low, number.high) if isinstance(number, IntSpan) else (number, number)


def doubted(world: World) -> World:
    return {**world, DOUBTFUL: True}


_MOST_WORLDS = 256  # in one factor
_MOST_DOUBTFUL_EDGES = 8
_Frozen = frozenset[tuple[Any, Any]]


class Factor(NamedTuple):
    variables: frozenset[Hashable]
    worlds: frozenset[_Frozen]


class WorldSet:
    """`doubtful_edges` are the edges on every path here that may never be taken. `==` is identity."""

    __slots__ = ("doubtful_edges", "factors")

    def __init__(self, factors: PersistentMap[Any, Any], doubtful_edges: tuple[Edge, ...] = ()) -> None:
        self.factors, self.doubtful_edges = factors, doubtful_edges

    def equals(self, other: WorldSet) -> bool:
        if self is other or self in (UNREACHABLE, UNKNOWN) or other in (UNREACHABLE, UNKNOWN):
            return self is other
        return self.doubtful_edges == other.doubtful_edges and self.factors == other.factors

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
        return [*names, *{value for name, value in held if name in names and isinstance(value, BufferInstance)}]

    def changed(self, variables: Iterable[Hashable], change: Callable[[World], Iterable[World]]) -> WorldSet:
        """Replace each world of `variables` by those that `change` gives for it. `change` may alter its argument."""
        variables = list(variables)
        return self.replaced(variables, [new for world in self.worlds(variables) for new in change(world)])

    def replaced(self, variables: Iterable[Hashable], worlds: Sequence[World]) -> WorldSet:
        if not worlds:
            return UNREACHABLE
        old = self.factors_of(variables)
        changes: dict[Hashable, Any] = {name: self.factors.default for factor in old for name in factor.variables}
        changes |= {name: factor for factor in _factored(worlds) for name in factor.variables}
        factors = self.factors | changes
        return self if factors is self.factors else WorldSet(factors, self.doubtful_edges)

    def past_doubtful_edge(self, edge: Edge) -> WorldSet:
        return (
            self
            if edge in self.doubtful_edges
            else WorldSet(self.factors, (*self.doubtful_edges, edge)[-_MOST_DOUBTFUL_EDGES:])
        )


START = WorldSet(Map(object, Flat()).best)
UNREACHABLE, UNKNOWN = WorldSet(START.factors), WorldSet(START.factors)


class WorldSets(Lattice[WorldSet]):
    best, worst, is_exact = UNREACHABLE, UNKNOWN, False

    def join(self, a: WorldSet, b: WorldSet, /) -> WorldSet:
        """`a` itself if `b` adds nothing to it."""
        if a is UNREACHABLE or b is UNKNOWN:
            return b
        if b is UNREACHABLE or a is UNKNOWN or a is b:
            return a
        doubtful_edges = tuple(edge for edge in a.doubtful_edges if edge in b.doubtful_edges)
        if differing := a.factors.differences(b.factors):
            ours, theirs = (_worlds_past(each, doubtful_edges, differing) for each in (a, b))
            lost = {name for world in theirs for name, value in world.items() if value is UNTRACKED}
            if (
                doubtful_edges != a.doubtful_edges
                or any(ours[0].get(name) is not UNTRACKED for name in lost)
                or not _covers(ours, theirs)
            ):
                return WorldSet(a.replaced(differing, ours + theirs).factors, doubtful_edges)
        return a if doubtful_edges == a.doubtful_edges else WorldSet(a.factors, doubtful_edges)

    def covers(self, a: WorldSet, b: WorldSet, /) -> bool:
        return self.join(a, b) is a

    def show(self, value: WorldSet, /) -> str:
        if value is UNREACHABLE or value is UNKNOWN:
            return "unreachable" if value is UNREACHABLE else "unknown"
        return f"{sum(isinstance(name, BufferInstance) for name in value.factors)} buffers"


def _worlds_past(state: WorldSet, doubtful_edges: tuple[Edge, ...], variables: list[Hashable]) -> list[World]:
    """The worlds of one side of a merge. They are doubtful if that side lies past a doubtful edge of its own."""
    worlds = state.worlds(variables)
    return worlds if len(doubtful_edges) == len(state.doubtful_edges) else list(map(doubted, worlds))


def _product(factors: Sequence[Factor]) -> list[World]:
    worlds: list[World] = [{}]
    for factor in factors:
        parts = list(map(dict, factor.worlds))
        if len(worlds) * len(parts) > _MOST_WORLDS:
            parts = _fewer(parts, _MOST_WORLDS // len(worlds))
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
    if len(rest) > _MOST_WORLDS:
        return fixed + _factored(_fewer(rest, _MOST_WORLDS))
    return [*fixed, Factor(frozenset(varying), frozenset(frozenset(world.items()) for world in rest))]


def _fewer(worlds: list[World], most: int) -> list[World]:
    """Give up on the integers that vary, and if that is not enough, on the pointers too."""
    varying = {name for world in worlds for name, _ in world.items() ^ worlds[0].items()} - {DOUBTFUL}
    memory = {name for world in worlds for name, value in world.items() if BufferInstance in (type(name), type(value))}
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
    for name in {name for world in found for name, value in world.items() if isinstance(value, IntSpan)}:
        found = _with_spans_merged(found, name)
    return found


def _with_spans_merged(worlds: list[World], name: Hashable) -> list[World]:
    """Worlds that differ only in adjoining values of `name` become one. A number adjoins only an input's span."""
    groups: dict[Any, list[tuple[int, int]]] = {}
    merged = []
    for world in worlds:
        if isinstance(value := world.get(name), IntSpan | int):
            low, high, is_lost = value if isinstance(value, IntSpan) else (value, value, False)
            groups.setdefault((frozenset(world.items() - {(name, value)}), is_lost), []).append((low, high))
        else:
            merged.append(world)
    for (rest, is_lost), spans in groups.items():
        joined: list[tuple[int, int]] = []
        for low, high in sorted(spans):
            if joined and low <= joined[-1][1] + 1:
                low, high = joined[-1][0], max(high, joined.pop()[1])
            joined.append((low, high))
        merged += [{**dict(rest), name: low if low == high else IntSpan(low, high, is_lost)} for low, high in joined]
    return merged


def _covers(ours: list[World], theirs: list[World]) -> bool:
    known = {frozenset(world.items()) for world in ours}
    return all(frozenset(new.items()) in known or any(_includes(old, new) for old in ours) for new in theirs)


def _includes(old: World, new: World) -> bool:
    """Whether `old` allows all that `new` does, and is no more doubtful."""
    for name, _ in old.items() ^ new.items():
        had, has = old.get(name), new.get(name)
        if name is DOUBTFUL:
            is_included = not had
        elif isinstance(had, IntSpan) and isinstance(has, IntSpan | int):
            low, high = bounds_of(has)
            is_included = had.low <= low and high <= had.high
        else:
            is_included = had is UNTRACKED
        if not is_included:
            return False
    return True
