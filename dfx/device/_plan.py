"""dfx's own handling of device memory: which rewrites run at each place of IREE's stream phase."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import rewrites
from dfx._facts import Facts
from dfx._rewrite import Rewrite
from dfx.dialects import Dialect
from dfx.ir import Program, Remark
from dfx.pipeline import Edits
from dfx.pipeline._flags import Flags
from rewrites._keep_order import number_accesses, restore_order


@dataclass(kw_only=True)
class Planner:
    donate: Iterable[int | str] = ()
    plan_memory: bool = True
    flags: Flags
    dialects: Iterable[Dialect] = ()
    on_remark: Callable[[Remark], object] | None = field(default=None)

    def __post_init__(self) -> None:
        if isinstance(self.donate, str):
            raise TypeError(f"donate is a list, such as [{self.donate!r}]")
        self.donate = list(self.donate)

    @property
    def edits(self) -> Edits:
        return Edits(values=self.values, regions=self.regions, commands=self.commands, timeline=self.timeline)

    def values(self, program: Program) -> None:
        self._run(rewrites.drop_copies, program, donate="+".join(map(str, self.donate)))
        self._run(rewrites.separate_reads, program)
        if self.plan_memory:
            self._run(rewrites.reuse_buffers, program)
            self._run(rewrites.hoist_reads, program)
        self._run(rewrites.place_copies, program)
        # The only transfers left within a device are there to keep a result's lifetime from a global.
        self._run(rewrites.refine_usage, program, favor_transients=True, protect_copies=False)
        self._run(rewrites.place_copies, program)
        program.apply(number_accesses(Facts(program, dialects=self.dialects)))

    def regions(self, program: Program) -> None:
        program.apply(restore_order(Facts(program, dialects=self.dialects)))
        self._run(rewrites.place_copies, program)

    def commands(self, program: Program) -> None:
        if self.plan_memory:
            self._run(rewrites.coalesce_copies, program)
            alignment = self.flags.get("iree-stream-resource-min-offset-alignment")
            self._run(rewrites.pack_scratch, program, **({"alignment": int(alignment, 0)} if alignment else {}))
        self._run(rewrites.form_waves, program)

    def timeline(self, program: Program) -> None:
        self._run(rewrites.free_buffers, program)
        if not (self.flags.get("iree-execution-model") or "").startswith("inline"):  # those run all work in order
            self._run(rewrites.order_overwrites, program)

    def _run(self, rewrite: Rewrite, program: Program, **options: Any) -> None:
        for remark in rewrite(program, Facts(program, dialects=self.dialects), **options):
            if self.on_remark:
                self.on_remark(remark)
