"""A world: one way that the tracked variables of a function can be at a point.

| Variable | Holds |
| --- | --- |
| A pointer | An Instance, or 0 for null |
| An Instance | Its Status, or Freed |
| An integer, a Cell or a Result | A number, a Span, or the Instance whose address it is |

Any variable can also be UNTRACKED.
"""

from __future__ import annotations

import enum
from collections import Counter
from typing import Any, NamedTuple

from dfx.ir import Op, Value


class Instance(NamedTuple):
    """One run of the op that allocates or brings in `site`. Those that are still referred to count from 0."""

    site: Value
    number: int


class Cell(NamedTuple):
    """An element of a small local array of integers."""

    site: Value
    position: int
    kind: str = "cell"  # which also keeps it from being equal to an Instance


class Result(NamedTuple):
    """What the function returns in this place."""

    number: int


class Status(enum.StrEnum):
    OWNED = "live"
    """The function must free it, return it, or hand it to someone who keeps it."""
    BORROWED = "borrowed"
    USED = "borrowed and used"
    KEPT = "kept out of sight"


class Freed(NamedTuple):
    op: Op


class Span(NamedTuple):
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
MOST_INSTANCES = 4  # of one site at a time


def passed_in(parameter: Value) -> Instance:
    """The one instance of a parameter. It lasts for the whole call, so nothing needs to know who refers to it."""
    return Instance(parameter, -1)


def is_counted(value: object) -> bool:
    """Whether it is an instance that ends with its last reference."""
    return isinstance(value, Instance) and value.number >= 0


def instances_of(site: Value) -> list[Instance]:
    return [Instance(site, number) for number in range(MOST_INSTANCES)]


def create(world: World, site: Value, status: object) -> Any:
    """Add a new instance of `site` to `world`, and give it; UNTRACKED if there is no room."""
    instance = next((each for each in instances_of(site) if each not in world), None)
    if instance is not None:
        world[instance] = status
    return instance or UNTRACKED


def renumbered(world: World) -> World:
    """With no gaps in the numbers of a site's instances, so that worlds which differ only in those are one."""
    counted = sorted((name for name in world if is_counted(name)), key=lambda name: name.number)
    if all(name.number == 0 or name._replace(number=name.number - 1) in world for name in counted):
        return world
    seen: Counter[Value] = Counter()
    names = {}
    for name in counted:
        names[name] = name._replace(number=seen[name.site])
        seen[name.site] += 1
    return {names.get(name, name): names.get(value, value) for name, value in world.items()}


def doubted(world: World) -> World:
    return {**world, DOUBTFUL: True}
