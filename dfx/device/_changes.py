"""What has changed from one report to another, in all and by source line."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from dfx.device._saved import Figures


def change(before: Figures | None, after: Figures) -> dict[str, Any] | None:
    """As JSON. None if the function is new."""
    if before is None:
        return None
    found: dict[str, Any] = {f"{name}_bytes": before.totals[name] for name in after.totals}
    for name in after.totals:
        found[f"{name}_by_line"] = _changed_lines(before.lines[name], after.lines[name])
    return found


def _changed_lines(before: Mapping[str, int | None], after: Mapping[str, int | None]) -> list[dict[str, Any]]:
    rows = [
        {"source": line, "before": before.get(line, 0), "after": after.get(line, 0)} for line in {**before, **after}
    ]
    changed = [row for row in rows if row["before"] != row["after"] or row["after"] is None]
    return sorted(changed, key=lambda row: -abs(int(row["after"] or 0) - int(row["before"] or 0)))
