"""Remarks: what a rewrite decided, and why."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

from dfx._errors import Location
from dfx.ir._nodes import Op


class Remark(NamedTuple):
    """One decision about `op`: to act or to decline, why, and which op decided it.

    Ops cannot leave their process, so an unpickled remark has only the `name`, `location` and `source` of its ops.
    """

    op: Op
    applied: bool
    message: str
    cause: Op | None = None

    def __str__(self) -> str:
        origin = f" (from {source})" if (source := self.op.source) else ""
        cause = f": {self.cause}" if self.cause else ""
        return f"{self.op.location}: remark: {self.op.name}{origin} {self.message}{cause}"

    def __reduce__(self) -> tuple[Any, ...]:
        return Remark, (_described(self.op), self.applied, self.message, self.cause and _described(self.cause))

    def __copy__(self) -> Remark:
        return self


@dataclass(frozen=True)
class _OpDescription:
    name: str
    location: Location
    source: Location | None
    text: str

    def __str__(self) -> str:
        return self.text


def _described(op: Op) -> _OpDescription:
    return _OpDescription(op.name, op.location, op.source, str(op))
