"""Why a rewrite leaves something alone. The reason becomes the remark that the user reads."""

from __future__ import annotations

from typing import NamedTuple

from dfx.ir import Op


class Obstacle(NamedTuple):
    reason: str
    at: Op | None = None
    """The op to blame."""
