"""The result of `memory`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from typing import Any

from analyses.footprint import Footprint
from dfx._errors import suggest
from dfx.device._saved import to_object
from dfx.device._tables import headline, sections, shown
from dfx.ir import Program


@dataclass(frozen=True, kw_only=True, repr=False)
class MemoryReport:
    """`report["@main"]` is one function's footprint. It prints briefly, and shows as tables in a notebook."""

    compiler: str
    footprints: tuple[Footprint, ...]
    """One for each public function."""
    program: Program
    """The scheduled IR, whose ops the footprints name."""
    budget: int | None = None
    """The `budget_peak` for which the module was chunked."""
    _least_peak: int | None = None
    """The least that a budget can be, if the command has looked for it."""

    def __iter__(self) -> Iterator[Footprint]:
        return iter(self.footprints)

    def __len__(self) -> int:
        return len(self.footprints)

    def __getitem__(self, function: str | int) -> Footprint:
        if isinstance(function, int):
            return self.footprints[function]
        by_name = {each.function: each for each in self.footprints}
        if (name := "@" + function.removeprefix("@")) not in by_name:
            raise KeyError(f"there is no public function {name}{suggest(name, list(by_name))}")
        return by_name[name]

    def to_json(self) -> list[dict[str, Any]]:
        """What `dfx memory --json` prints."""
        return [to_object(each, self.compiler) for each in self.footprints]

    def __repr__(self) -> str:
        return "\n".join(map(headline, shown(self.footprints)))

    def _repr_html_(self) -> str:
        parts = []
        for footprint in shown(self.footprints):
            parts.append(f"<p><b>{escape(headline(footprint))}</b></p>")
            for title, rows in sections(footprint):
                head = "".join(f"<th>{escape(column)}</th>" for column in (rows[0] if rows else ()))
                cells = ("".join(f"<td>{escape(cell)}</td>" for cell in row.values()) for row in rows)
                body = "".join(f"<tr>{each}</tr>" for each in (head, *cells))
                parts.append(
                    f"<table><caption>{escape(title)}</caption>{body}</table>" if rows else f"<p>{escape(title)}</p>"
                )
        return "\n".join(parts)
