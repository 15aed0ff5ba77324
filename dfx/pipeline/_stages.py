"""The stages of a compile, from the top: as iree-compile has them, and as dfx has them.

The front end runs `tensor_stages` on its way. All the others belong to the stream phase, and start from `stream.async`
ops that still have value semantics, which is where the front end leaves a model.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import rewrites
from dfx._facts import Facts
from dfx.dialects import Role
from dfx.ir import Remark
from dfx.pipeline._checks import check_bindings, check_ownership, check_shapes
from dfx.pipeline._driver import Edit, Look, Passes, Stage
from dfx.toolchain import _passes as passes
from dfx.toolchain._flags import TARGET_SETTINGS, Flags
from dfx.toolchain._phases import Phase
from rewrites import _workarounds as workarounds
from rewrites._stream.place_copies import copy_every_write, tidy_copies
from rewrites._stream.settings import record_target


def shape_stages(shapes: Mapping[int, Sequence[int]]) -> list[Stage]:
    """On linalg ops, before `tensor_stages`: the model with these shapes for its arguments, and all that follow."""
    if not shapes:
        return []
    return [
        Edit("fixing shapes", rewrites.fix_shapes, {"shapes": shapes}),
        Edit("fixing shapes", rewrites.equate_dimensions),
        Look("fixing shapes", check_shapes),
        Edit("fixing shapes", rewrites.simplify_shapes),
        Passes("fixing shapes", [passes.CANONICALIZE, "cse"]),
    ]


def tensor_stages(*, donate: Sequence[int | str] = (), plan_memory: bool = True) -> list[Stage]:
    """On linalg ops, before IREE optimizes them and forms dispatches."""
    if not plan_memory:
        return []
    shrinking = partial(Edit, "shrinking tensors")
    on_shapes = (rewrites.equate_dimensions, rewrites.simplify_shapes, rewrites.hoist_shape_checks)
    donated = {"donate": "+".join(map(str, donate))}
    return [
        *(shrinking(each, when=_has_dynamic_shapes) for each in on_shapes),
        shrinking(rewrites.untranspose_scatters, donated),
        shrinking(rewrites.narrow_selects, donated),
        shrinking(rewrites.flatten_slices),
        shrinking(rewrites.join_in_place, donated),
        shrinking(rewrites.fold_views),
    ]


def chunking_stages(aim: int, on_remark: Callable[[Remark], object]) -> list[Stage]:
    """They follow `tensor_stages`, and bring the estimated peak down to `aim` bytes."""
    return [
        # An op that asks a tensor for its size would need that tensor whole.
        Passes("chunking", passes.RESOLVE_DIMENSIONS, when=lambda facts: "tensor.dim" in facts.program.op_names()),
        Edit("chunking", rewrites.chunk_tensors, {"max_peak": aim}, on_remark=on_remark),
    ]


def iree_stages(flags: Flags, optimize: Callable[[Flags], list[str]] = passes.optimize) -> list[Passes]:
    """IR from any point of the phase needs those whose `takes` is no earlier than its own phase."""
    timepoints = [*passes.add_timepoints(flags), passes.CLEANUP, passes.VERIFY_ASYNC]
    finishing = [passes.ADD_FREES, *passes.VERIFY_COMMANDS, *optimize(flags), *passes.FINISH]
    return [
        Passes("lowering to streams", passes.COPY_ON_WRITE, Phase.VALUES),
        Passes("refining usage", [passes.REFINE_USAGE], Phase.LOWERED),
        Passes("scheduling", passes.ELIDE_COPIES, Phase.REFINED),
        Passes("scheduling", passes.FORM_REGIONS, Phase.REFINED),
        Passes("scheduling", [passes.FORM_WAVES, *timepoints], Phase.REGIONS),
        Passes("allocating", [passes.ALLOCATE], Phase.REGIONS),
        Passes("laying out", [*passes.LAY_OUT, *finishing], Phase.COMMANDS),
    ]


def dfx_stages(
    flags: Flags, *, donate: Sequence[int | str] = (), plan_memory: bool = True, target_flags: Flags | None = None
) -> list[Stage]:
    """In place of IREE's copy-on-write, copy elision, emplacement, refinement, waves and frees.

    `target_flags` are those to plan for, where they differ from those that IREE's passes get.
    """

    def plans(_: Facts) -> bool:
        return plan_memory

    def runs_on_a_queue(_: Facts) -> bool:
        """The inline execution models run all work in order."""
        return not (flags.get("iree-execution-model") or "").startswith("inline")

    copies, memory, ordering = (
        partial(Edit, doing) for doing in ("placing copies", "planning memory", "ordering work")
    )
    # A kernel that works in place is a new executable, which would escape a substitution by name.
    kernels = {"in_place": not flags.any_starts_with("iree-hal-substitute-executable-")}
    # The only transfers left within a device are there to keep a result's lifetime from a global.
    refinement = {"favor_transients": True, "protect_copies": False}
    return [
        # `stream.async` ops with value semantics
        copies(record_target, {"settings": _target_settings(target_flags or flags)}),
        copies(workarounds.remove_guards),
        copies(workarounds.fold_sizes),
        copies(workarounds.copy_outputs),
        copies(workarounds.keep_result_shapes),
        copies(workarounds.pad_to_words),
        copies(workarounds.widen_arithmetic),
        copies(rewrites.drop_copies, {"donate": "+".join(map(str, donate))}, "values"),
        copies(rewrites.merge_initializers, place="values", when=plans),
        copies(rewrites.separate_reads, place="values"),
        copies(rewrites.reuse_buffers, kernels, "values", when=plans),
        copies(rewrites.set_aside_reads, {"new_kernels": kernels["in_place"]}, "values", when=plans),
        copies(rewrites.hoist_reads, place="values", when=plans),
        copies(rewrites.place_copies, place="values"),
        copies(rewrites.refine_usage, refinement, "values"),
        copies(tidy_copies, place="values"),
        copies(rewrites.signal_after_results, place="values"),
        copies(workarounds.number_accesses, place="values"),
        copies(workarounds.guard_stores),
        memory(rewrites.sink_allocations, when=plans),
        Passes("scheduling", passes.FORM_REGIONS),
        # The same ops in execution regions, which may have changed their order
        copies(workarounds.restore_order, place="regions"),
        copies(rewrites.place_copies, place="regions"),
        Passes("allocating", [passes.TO_BRANCHES], when=_hides_symbols_in_regions),
        Passes("allocating", [*passes.add_timepoints(flags), passes.VERIFY_ASYNC, passes.ALLOCATE]),
        # `stream.cmd` ops, with scratch memory not yet laid out
        memory(rewrites.coalesce_copies, kernels, "commands", when=plans),
        memory(rewrites.split_allocations, {"static": False}, "commands", when=plans),
        memory(rewrites.pack_scratch, place="commands", when=plans),
        memory(rewrites.split_allocations, place="commands"),
        memory(rewrites.form_waves, place="commands"),
        memory(workarounds.allocate_carried_transients),
        memory(workarounds.record_initializers_once),
        memory(workarounds.record_transfers_once),
        Look("checking offsets", check_bindings),
        Passes("laying out", passes.TO_SUBRANGES),
        # Calls get their last operands with the subranges, and the clean-up would then merge some.
        Passes("laying out", [passes.CANONICALIZE], when=workarounds.has_private_calls),
        Edit("guarding calls", workarounds.guard_scheduled_calls, when=workarounds.has_private_calls),
        Passes("laying out", [passes.CLEANUP, *passes.VERIFY_COMMANDS]),
        Passes("laying out", [*passes.optimize_in_bounded_rounds(flags), passes.CLEANUP]),
        # Scheduled IR, with `cf` branches. No later pass moves storage.
        ordering(workarounds.read_parts_of_parameters),
        ordering(rewrites.free_buffers, place="timeline"),
        ordering(rewrites.order_overwrites, place="timeline", when=runs_on_a_queue),
        Look("checking ownership", check_ownership),
        ordering(record_target),
        Passes("scheduling", passes.FINISH),
    ]


def copying_stages(flags: Flags) -> list[Stage]:
    """For a reference: those of dfx, but with a copy for every write, and no plan for memory."""
    stages = dfx_stages(flags, plan_memory=False)
    first = next(n for n, stage in enumerate(stages) if isinstance(stage, Edit) and stage.edit is rewrites.place_copies)
    return [*stages[:first], Edit("placing copies", copy_every_write), *stages[first:]]


def literal_stages(flags: Flags, phase: Phase) -> list[Stage]:
    """For IR whose copies are placed: the rest of the phase, with no copy added or removed."""
    refinement = Edit("refining usage", rewrites.refine_usage, when=lambda _: phase <= Phase.LOWERED)
    stages = iree_stages(flags, passes.optimize_in_bounded_rounds)
    later = (stage for stage in stages if stage.takes >= max(phase, Phase.REFINED))
    return [refinement, *(stage for stage in later if stage.names is not passes.ELIDE_COPIES)]


def _target_settings(flags: Flags) -> dict[str, str]:
    settings = {key: value for name, key in TARGET_SETTINGS.items() if (value := flags.get(name)) is not None}
    return settings if flags.fuses_bindings else settings | {"fuses_bindings": "false"}


def _has_dynamic_shapes(facts: Facts) -> bool:
    return any(None in (each.shape or ()) for each in facts.program.types())


def _hides_symbols_in_regions(facts: Facts) -> bool:
    """IREE's passes for timepoints, subranges and globals can overlook a call or a store inside an `scf` op."""
    ops = (*facts.explorer.with_role(Role.CALL), *facts.explorer.with_role(Role.STORE))
    return any(op.parent is not op.function and op.dialect == "util" for op in ops)
