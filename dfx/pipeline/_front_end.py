"""From a model to `stream.async` ops that still have value semantics.

That is IREE's work, and iree-compile cannot be told to leave out a pass. What it would get wrong is mended beforehand
in the model. Two faults show only afterwards, in its constant evaluation and in the kernels that it forms. A model that
has one goes through again, with a stop just before the evaluation.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from analyses.kernels import kernel_of, misfused_reductions
from analyses.miscompiles import Miscompile, wrong_in_place
from analyses.storage import Arguments
from analyses.target import target_of
from dfx._errors import InputError, Location
from dfx._facts import Facts
from dfx._files import read_bytes
from dfx._rewrite import Rewrite
from dfx.dialects import stream
from dfx.ir import Op, parse
from dfx.pipeline._checks import check_attributes, check_recursion
from dfx.pipeline._driver import Edit, Job, Module, Passes, Stage
from dfx.pipeline._model import open_model
from dfx.pipeline._stages import shape_stages
from dfx.pipeline._weights import make_mappable
from dfx.toolchain import _passes as passes
from dfx.toolchain._phases import Phase, is_placed, phase_of, refuse_unusable
from dfx.toolchain._tools import CompileError
from rewrites import _workarounds as workarounds
from rewrites._stream.settings import mark_donations

_GUARDS = (workarounds.mark_outputs, workarounds.guard_globals, workarounds.guard_calls)
"""The workarounds that add barriers. With those, IREE must leave the signatures of functions alone."""
_MODEL_WORKAROUNDS = (workarounds.wrap_indices, *_GUARDS)
_OPTIMIZED_WORKAROUNDS = (workarounds.split_initializers, workarounds.separate_reductions)
_WRITE_PARAMETERS = ("iree-parameter-export", "iree-parameter-splat", "iree-opt-export-", "iree-opt-splat-")
_WITHOUT_EVALUATION = "--iree-opt-const-eval=false"
_BEFORE_TENSORS = (None, "start", "input", "abi", "preprocessing")
_FROM_TENSORS = "--compile-from=preprocessing"


class Lowered(NamedTuple):
    module: Module
    evaluation_faults: Sequence[Miscompile] = ()
    """What IREE got wrong in the programs by which it evaluated constants."""


class FrontEnd:
    def __init__(self, job: Job, given: str) -> None:
        self._job, self.model = job, open_model(job, given)
        self.phase = phase_of(self.model.outline.program)
        refuse_unusable(self.phase, job.name)
        check_attributes(self.model.outline)
        if self.phase is Phase.MODEL:
            check_recursion(self.model.outline)
        if job.shapes and not self._has_tensors_ahead:
            raise InputError("it is too late to fix a shape in this IR; give the model itself", Location(job.name))

    @cached_property
    def by_iree(self) -> Lowered:
        """As iree-compile lowers it. IR that is further along already stays as it is."""
        if self.phase is Phase.MODEL:
            return self._lowered(self._unread(), self._job.flags.only("compile-from"), ipo=True)
        module = Module(self._job, self.model.path, self.model.load(self._job) if self.phase > Phase.TENSORS else None)
        if self.phase is Phase.TENSORS:
            module.run([Passes("lowering to streams", passes.to_values(self._job.flags))])
        return Lowered(module)

    def mended(self, tensor_stages: Sequence[Stage] = (), *, needs_devices: bool) -> Module:
        """With the workarounds, and with `tensor_stages` run on the way if the model is early enough for them.

        `needs_devices` takes stream IR through the front end too, if it names no device.
        """
        outline, start = self.model.outline, self._job.flags.only("compile-from")
        if outline.program.ops(stream.AsyncExecute.name, stream.CmdExecute.name):
            problem = "IREE has placed the copies of this IR already, by passes that can get them wrong"
            advice = "give the model itself, or go on with iree-compile --compile-from=stream"
            raise InputError(f"{problem}; {advice}", Location(self._job.name))
        if self.phase is not Phase.MODEL and (is_placed(outline.program) or not needs_devices):
            module = self.by_iree.module.fork()
            _refuse_misfused(module, "give the model itself")
            return module
        source, needed = self._guarded
        ipo = not any(workaround in _GUARDS for workaround in needed)
        if rewritten := self._rewritten(tensor_stages):
            source, start = rewritten, [_FROM_TENSORS]
        try:
            is_shared = self.phase is Phase.MODEL and not needed and not rewritten
            lowered = self.by_iree if is_shared else self._lowered(source, start, ipo=ipo)
        except _EvaluationError:
            return self._again(source, start, ipo=ipo)
        module = lowered.module.fork()
        if lowered.evaluation_faults or _misfused(module):
            return self._again(source, start, ipo=ipo)
        return module

    @cached_property
    def _guarded(self) -> tuple[Module, list[Rewrite]]:
        """The model after the workarounds that it needs, and those workarounds."""
        needed = [workaround for workaround in _MODEL_WORKAROUNDS if workaround.plan(self.model.outline)]
        if not needed:
            return self._unread(), []
        source = Module(self._job, self.model.path, self.model.load(self._job))
        source.run(Edit("guarding the model", workaround) for workaround in needed)
        return source, needed

    @cached_property
    def _tensors(self) -> Module:
        """The model as linalg ops on tensors, before IREE optimizes it, and without its weights."""
        job = self._job
        stop = [*job.flags.only("compile-from"), "--compile-to=preprocessing", "--emit-mlir-bytecode"]
        self._guarded[0].compile("converting the model", path := job.new_path(), *stop, without=_is_for_dumps)
        make_mappable(path)
        module = Module(job, path)
        module.weights.take(path)
        module.run(shape_stages(job.shapes))
        return module

    @property
    def _has_tensors_ahead(self) -> bool:
        return self.phase is Phase.MODEL and self._job.flags.get("compile-from") in _BEFORE_TENSORS

    def _rewritten(self, stages: Sequence[Stage]) -> Module | None:
        """The model on tensors after `stages`, with its weights. None if they leave it as it is."""
        if not (stages or self._job.shapes) or not self._has_tensors_ahead:
            return None
        module = self._tensors.fork()
        module.run(stages)
        if module.path == self._tensors.path:
            if not self._job.shapes:
                return None
            module = Module(self._job, shutil.copyfile(module.path, self._job.new_path()))  # to get the weights
        self._tensors.weights.copy().put_back(Path(module.path), self._job.flags, flatten=False)
        return Module(self._job, module.path)

    def _again(self, source: Module, start: Sequence[str], *, ipo: bool) -> Module:
        """Stop just before the evaluation, mend what went wrong after that point, and go through that phase again."""
        job = self._job
        stop = [*start, _WITHOUT_EVALUATION, "--compile-to=global-optimization", "--emit-mlir-bytecode"]
        source.compile(
            "optimizing", path := job.new_path(), *stop, without=lambda name: name.startswith(_WRITE_PARAMETERS)
        )
        make_mappable(path)
        tensors = Module(job, path)
        tensors.run(Edit("guarding the model", each) for each in _OPTIMIZED_WORKAROUNDS)
        start = [_FROM_TENSORS]
        lowered = self._lowered(tensors, start, ipo=ipo)
        if lowered.evaluation_faults:  # in what could not be split; the module then computes its constants as it loads
            lowered = self._lowered(tensors, [*start, _WITHOUT_EVALUATION], ipo=ipo)
        _refuse_misfused(lowered.module, "put an optimization barrier on the result of the reduction")
        return lowered.module

    def _unread(self) -> Module:
        return Module(self._job, self.model.path)

    def _lowered(self, source: Module, start: Sequence[str], *, ipo: bool) -> Lowered:
        """The weights are taken out of the IR as early as can be."""
        job = self._job
        flow, found = (source.path, []) if start == ["--compile-from=flow"] else _to_flow(source, start)
        module = Module(job, flow)
        if flow != source.path and not job.flags.get("iree-parameter-encoder-output-file"):  # which writes them
            module.weights.take(Path(flow))
        module.run([Passes("lowering to streams", passes.lowering(job.flags, ipo=ipo))])
        module.weights.take(Path(module.path))
        return Lowered(module, found)


class _EvaluationError(CompileError):
    """iree-compile failed, and a program by which it evaluates constants has a fault that can cause that."""


def _to_flow(source: Module, start: Sequence[str]) -> tuple[Path, list[Miscompile]]:
    """The model with its dispatches formed, and the faults of the evaluation.

    This run ends before the stream phase, so a dump from that phase can only be of the evaluation's own program.
    """
    job = source.job
    flow, dumps = job.new_path(), job.new_path("")
    own = [*start, "--compile-to=flow", "--emit-mlir-bytecode"]
    if job.flags.any_starts_with("mlir-print-ir-"):  # the user's dumps would go where ours do
        source.compile("forming dispatches", flow, *own)
    own += [f"--mlir-print-ir-before={passes.ALLOCATE}", f"--mlir-print-ir-tree-dir={dumps}", "--mlir-print-debuginfo"]
    try:
        source.compile("forming dispatches", flow, *own, without=_is_for_dumps)
    except CompileError as error:
        if _evaluation_faults(dumps):
            raise _EvaluationError(error.message, error.location, error.diagnostics) from None
        raise
    make_mappable(flow)
    return flow, _evaluation_faults(dumps)


def _is_for_dumps(flag: str) -> bool:
    return flag.startswith("mlir-print-")


def _evaluation_faults(dumps: Path) -> list[Miscompile]:
    found: list[Miscompile] = []
    for path in dumps.rglob("*.mlir"):
        facts = Facts(parse(read_bytes(path), os.fspath(path))).with_executables()
        # The evaluation passes a new buffer for each argument.
        mark_donations(facts.program, facts, donate={each.index for each in facts.shared(Arguments).lent}, strict=False)
        found += wrong_in_place(facts.refreshed())
    return found


def _misfused(module: Module) -> Op | None:
    """A dispatch in which IREE has fused a reduction with a reader that needs all of its result."""
    facts = module.facts.with_executables()
    dispatches = reversed(facts.explorer.ops(stream.Dispatch.name))
    kernels = {kernel.function: op for op in dispatches if (kernel := kernel_of(facts, op))}
    on_vulkan = target_of(facts, facts.program.module).is_vulkan
    return next(
        (op for code, op in kernels.items() if any(misfused_reductions(code.walk(), on_vulkan=on_vulkan))), None
    )


def _refuse_misfused(module: Module, advice: str) -> None:
    if op := _misfused(module):
        problem = "IREE fuses this with a reduction whose result it needs whole, and then gets it wrong"
        raise InputError(f"{problem}; {advice}", op.source or op.location)
