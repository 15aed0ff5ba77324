"""The driver: it runs stages on a module, which is a file for IREE's tools and a program for dfx's rewrites."""

from __future__ import annotations

import gc
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from dfx._collector import no_garbage_collection
from dfx._facts import Facts
from dfx._files import read_bytes
from dfx._rewrite import Rewrite
from dfx.dialects import Dialect
from dfx.ir import Program, Remark, parse
from dfx.pipeline._weights import Weights, make_mappable
from dfx.toolchain import _passes
from dfx.toolchain._flags import Flags, flag_name
from dfx.toolchain._phases import Phase
from dfx.toolchain._tools import run_tool, tool_path

Progress = Callable[[str], AbstractContextManager[object]]
_WORTH_COLLECTING = 250_000
"""Stale facts and programs form cycles. They are collected once this many objects have been made."""


@dataclass(frozen=True)
class Passes:
    """A stage of IREE's. Those that follow each other run in one process."""

    doing: str
    names: Sequence[str]
    takes: Phase = Phase.LATER
    """The latest phase that an input can be in and still need them."""
    when: Callable[[Facts], bool] | None = None
    """Whether the stage is needed. This and the like are asked of the program as dfx last read it."""


@dataclass(frozen=True)
class Edit:
    """A stage of dfx's: a rewrite, or a user's function that edits the program."""

    doing: str
    edit: Rewrite | Callable[[Program], object]
    options: Mapping[str, Any] = field(default_factory=dict)
    place: str = ""
    """The field of `Edits` that stands in for it, if one does."""
    when: Callable[[Facts], bool] | None = None
    on_remark: Callable[[Remark], object] | None = None
    """Gets the remarks of this stage, as the job's gets those of all."""


@dataclass(frozen=True)
class Look:
    """A stage that reads the program, and whose edits are not passed on."""

    doing: str
    look: Callable[[Facts], object]
    takes: Phase = Phase.LATER
    when: Callable[[Facts], bool] | None = None


Stage = Passes | Edit | Look


@dataclass(frozen=True, kw_only=True)
class Job:
    """What all stages of one compile share."""

    name: str
    """How messages name the model."""
    flags: Flags
    folder: Path
    progress: Progress = nullcontext
    dialects: Sequence[Dialect] = ()
    on_remark: Callable[[Remark], object] | None = None
    shapes: Mapping[int, Sequence[int]] = field(default_factory=dict)
    """The only shapes that the module is to take, by the index of the argument."""
    cpu_seconds: int | None = None
    """A limit for each of IREE's tools, if the user did not ask for them to run. Their warnings are then dropped."""
    numbers: Iterator[int] = field(default_factory=count)

    def new_path(self, suffix: str = ".mlirbc") -> Path:
        return self.folder / f"{next(self.numbers)}{suffix}"

    def run(self, tool: str, command: Sequence[str], doing: str) -> None:
        # The linker's files go with our folder, even if it is interrupted, unless the user wants them.
        keeps_files = self.flags.is_on("iree-llvmcpu-keep-linker-artifacts")
        with self.progress(doing):
            run_tool(
                tool, command, doing, self.name, self.folder, cpu_seconds=self.cpu_seconds, keeps_files=keeps_files
            )


@contextmanager
def new_job(**settings: Any) -> Iterator[Job]:
    """A job with a folder that is gone afterwards."""
    with tempfile.TemporaryDirectory(prefix="dfx-") as folder:
        yield Job(folder=Path(folder).absolute(), **settings)


class Module:
    """The IR of a compile, on its way through the stages. Passes wait until their result is needed."""

    def __init__(self, job: Job, path: str | Path, facts: Facts | None = None) -> None:
        """`facts` are about the program in the file, if that has been read."""
        self.job, self.weights = job, Weights()
        self._path, self._facts = path, facts
        self._is_edited = False
        self._waiting: list[Passes] = []

    def fork(self) -> Module:
        """The same IR, for other stages. It takes over the program, so that only one of the two need read it."""
        other = Module(self.job, self.path, self._facts)
        other.weights, self._facts = self.weights, None
        return other

    @property
    def facts(self) -> Facts:
        """About the program as it is now."""
        if self._waiting or self._facts is None:
            # Under another name than the model's, so that the model's lines count as the ops' sources.
            program = parse(read_bytes(self.path), f"{self.job.name} (lowered)", allow_unregistered=True)
            self._facts = Facts(program, dialects=self.job.dialects)
        self._facts = self._facts.refreshed()
        return self._facts

    @property
    def path(self) -> str | Path:
        """A file with the IR as it is now."""
        if self._is_edited and self._facts:
            self._path, self._is_edited = self.job.new_path(), False
            self._facts.program.save(self._path, bytecode=True)
            make_mappable(self._path)
        if self._waiting:
            self.write(result := self.job.new_path(), "--emit-bytecode")
            self._path = result
        return self._path

    def run(self, stages: Iterable[Stage]) -> None:
        for stage in stages:
            if stage.when and not stage.when(self._facts.refreshed() if self._facts else self.facts):
                continue
            if isinstance(stage, Passes):
                self._waiting.append(stage)
                continue
            facts = self.facts
            with self.job.progress(stage.doing), no_garbage_collection():
                if isinstance(stage, Look):
                    stage.look(facts)
                else:
                    self._edit(stage, facts)
            if facts._snapshot.stale:
                del facts
                self._forget_facts()

    def write(self, target: Path, *form: str) -> None:
        """Run the passes that wait, with iree-opt's flags `form` for the result."""
        waiting, self._waiting = self._waiting, []
        source, flags = self.path, self.job.flags.for_opt()
        if "--emit-bytecode" in form:  # which holds some attributes as text, and must hold them whole
            flags = [each for each in flags if flag_name(each) != "mlir-elide-elementsattrs-if-larger"]
        pipeline = _passes.as_flag([name for stage in waiting for name in stage.names])
        self._forget_facts(keeps_program=False)
        command = [
            tool_path("iree-opt"),
            os.fspath(source),
            *flags,
            "--allow-unregistered-dialect",
            pipeline,
            *form,
            "-o",
            str(target),
        ]
        self.job.run("iree-opt", command, waiting[0].doing if waiting else "writing the result")

    def compile(self, doing: str, target: Path, *own: str, without: Callable[[str], bool] | None = None) -> None:
        """Run iree-compile with the user's flags, but for those whose names pass `without`, and then with `own`."""
        source, flags = self.path, self.job.flags.for_compile()
        kept = [each for each in flags if not (without and without(flag_name(each)))]
        self._forget_facts(keeps_program=False)
        self.job.run(
            "iree-compile", [tool_path("iree-compile"), os.fspath(source), *kept, *own, "-o", str(target)], doing
        )

    def _edit(self, stage: Edit, facts: Facts) -> None:
        if isinstance(stage.edit, Rewrite):
            for remark in stage.edit(facts.program, facts, **stage.options):
                for listener in filter(None, (stage.on_remark, self.job.on_remark)):
                    listener(remark)
        else:
            stage.edit(facts.program)
        self._is_edited = self._is_edited or facts.program._document.is_edited

    def _forget_facts(self, *, keeps_program: bool = True) -> None:
        self._facts = self._facts.refreshed() if self._facts and keeps_program else None
        if gc.get_count()[0] > _WORTH_COLLECTING:
            gc.collect()
