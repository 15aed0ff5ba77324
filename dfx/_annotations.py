"""What an analysis shows on the page of `dfx report`. The page knows these records, and no analysis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dfx.dialects import Node
from dfx.ir import Op
from dfx.solver import Step


class Mark(NamedTuple):
    """A sign that values or ops carry in the IR. The legend has an entry for each word, and can filter by it."""

    sign: str
    word: str
    meaning: str
    colour: str = "violet"
    """Or red, orange, yellow, green, blue, pink or grey."""


class ByteSize(NamedTuple):
    """A number of bytes, which the page rounds as `dfx memory` does. None is a size that is not static."""

    number: int | None


@dataclass(frozen=True, eq=False, slots=True)
class Chain:
    """The first step of a path, and the steps after it. Paths that end alike can share their `rest`."""

    pieces: Sequence[object]
    op: Op | None = None
    """Where the step happens."""
    rest: Chain | None = field(default=None, repr=False)

    @staticmethod
    def of(steps: Sequence[Step]) -> Chain | None:
        """The path that the steps of an explanation make."""
        chain = None
        for step in reversed(steps):
            chain = Chain([step.text], step.at, chain) if isinstance(step.at, Op) else Chain([step], None, chain)
        return chain


@dataclass(frozen=True, kw_only=True)
class Annotation:
    """A section in the details of `subject`. Without one it is a table in the summary, with a row for each line."""

    subject: Node | Op | None = None
    title: str
    lines: Sequence[Sequence[object]] = ()
    """The pieces of each line. A tuple of lines that many annotations share is stored only once.

    A value or an op becomes a link. A Mark, a ByteSize and a Location are drawn as such, a list joins several pieces
    into one, and anything else is text.
    """
    mark: Mark | tuple[str, str, str] | None = None
    chain: Chain | None = None
    """A path, which is drawn as numbered steps below the lines."""
    choice: tuple[str, str] | None = None
    """The title of a row of buttons, and the label of the one that shows this section.

    Of the sections in one row, the page shows one at a time, and at first the first. An empty label gets no button.
    """
    columns: Sequence[str] = ()
    """The headings of a table. Each piece of a line is one cell."""
