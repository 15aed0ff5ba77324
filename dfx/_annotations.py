"""What an analysis says about a value or an op on the page of `dfx report`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from dfx.ir import Op, Value


@dataclass(frozen=True, kw_only=True)
class Annotation:
    """A section in the details of `subject`."""

    subject: Value | Op
    title: str
    lines: Sequence[Sequence[object]]
    """The pieces of each line. A value or an op becomes a link, and anything else text."""
    mark: tuple[str, str, str] | None = None
    """A sign, a word and its meaning. The subject carries the sign in the IR, and the legend can filter by it."""
