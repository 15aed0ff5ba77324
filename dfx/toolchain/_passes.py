"""The passes of IREE's stream phase, in the stretches between the places where dfx reads or edits the IR.

They are spelled out because IREE's own dump of its pipeline hides the per-function passes and cannot be replayed.
A test compares them, pass by pass, with what the installed iree-compile runs.
"""

from __future__ import annotations

from collections.abc import Sequence

from dfx.toolchain._flags import FlagError, Flags


def as_flag(names: Sequence[str]) -> str:
    """iree-opt's flag for running these passes."""
    return f"--pass-pipeline=builtin.module({','.join(names)})"


def _per_function(*passes: str) -> str:
    return ",".join(f"{anchor}({','.join(passes)})" for anchor in ("func.func", "util.initializer", "util.func"))


CLEANUP = "iree-stream-cleanup-pipeline"
CANONICALIZE = _per_function("canonicalize")
RESOLVE_DIMENSIONS = (_per_function("resolve-ranked-shaped-type-result-dims", "canonicalize", "cse"),)
COPY_ON_WRITE = (
    _per_function("iree-stream-materialize-copy-on-write", "canonicalize"),
    "iree-stream-elide-async-copies",
    _per_function("canonicalize", "iree-stream-emplace-allocations"),
)
REFINE_USAGE = "iree-stream-refine-usage"
ELIDE_COPIES = (CANONICALIZE, "iree-stream-elide-async-copies", CLEANUP)
_PLACE_WORK = ("iree-stream-verify-async-access-ranges", "iree-stream-place-transfer-executions")
FORM_REGIONS = (*_PLACE_WORK, _per_function("iree-stream-schedule-execution"))
FORM_WAVES = _per_function("iree-stream-schedule-concurrency")
TO_BRANCHES = _per_function("convert-scf-to-cf")
VERIFY_ASYNC = "iree-stream-verify-lowering-to-async"
ALLOCATE = "iree-stream-schedule-allocation"
TO_SUBRANGES = (
    "iree-stream-emplace-transients",
    "iree-stream-materialize-transient-size-queries",
    _per_function("iree-stream-pack-constants", "iree-stream-layout-slices", "canonicalize"),
    "iree-util-propagate-subranges",
)
LAY_OUT = (*TO_SUBRANGES, CLEANUP)
ADD_FREES = "iree-stream-automatic-reference-counting"
VERIFY_COMMANDS = ("iree-stream-annotate-constant-transient-size", "iree-stream-verify-lowering-to-cmd")
FINISH = (CLEANUP, "symbol-dce")

TO_TENSORS = ("iree-util-verify-initialization-order", "iree-stream-tensor-transformation-pipeline")


def to_values(flags: Flags, cleanup: str = CLEANUP) -> list[str]:
    """From stream's tensor ops to its asynchronous ones, where a tie does not yet mean a write to shared storage."""
    return [
        "iree-stream-specialize-encodings",
        _per_function("iree-stream-encode-host-tensors"),
        "stream.executable(iree-stream-encode-device-tensors)",
        "iree-stream-materialize-encodings",
        _per_function("iree-stream-layout-slices"),
        cleanup,
        "iree-stream-verify-lowering-to-async-resources",
        *_parameter_encoder(flags),
    ]


def lowering(flags: Flags, *, ipo: bool) -> list[str]:
    """From dispatches to `stream.async` ops. Without `ipo`, the signatures of functions are left alone."""
    if ipo:
        return [*TO_TENSORS, *to_values(flags)]
    local = ("iree-util-optimize-int-arithmetic", "iree-util-simplify-global-accesses", "iree-util-apply-patterns")
    cleanup = f"{_per_function('canonicalize', 'cse', *local)},iree-util-fold-globals,iree-util-fuse-globals"
    return [
        "iree-util-verify-initialization-order",
        "iree-stream-verify-input",
        cleanup,
        "iree-stream-clone-to-consumers",
        *_if_on(flags, "iree-stream-annotate-input-affinities", "iree-stream-annotate-affinities"),
        "iree-stream-conversion",
        "iree-stream-verify-lowering-to-tensors",
        "inline",
        cleanup,
        "iree-util-combine-initializers",
        cleanup,
        *_if_on(flags, "iree-stream-experimental-unify-encoding-for-globals", "iree-stream-unify-encoding-for-globals"),
        *to_values(flags, cleanup),
    ]


def add_timepoints(flags: Flags) -> list[str]:
    waits = flags.get("iree-scheduling-initialization-mode") != "async"
    return [
        *(["iree-stream-sync-initializers"] if waits else []),
        "iree-stream-propagate-timepoints",
        "iree-stream-materialize-builtins",
    ]


def optimize(flags: Flags) -> list[str]:
    options = _with_options("iree-stream-optimization-pipeline", flags, "iree-scheduling-", ["optimize-bindings"])
    return [*_statistics(flags), options]


def optimize_in_bounded_rounds(flags: Flags) -> list[str]:
    """The same, with two rounds of timepoint elision. IREE repeats that until it settles, which it may never do."""
    return [
        *_statistics(flags),
        CLEANUP,
        _per_function("iree-stream-reuse-allocations", "convert-scf-to-cf"),
        *2 * [CLEANUP, "iree-stream-elide-timepoints"],
        *(["iree-stream-fuse-dispatch-bindings"] if flags.fuses_bindings else []),
        "iree-stream-annotate-dispatch-arguments",
        "iree-stream-annotate-dispatch-assumptions",
        "iree-stream-pack-dispatch-operands",
        CLEANUP,
        "iree-stream-fold-uniform-operands",
    ]


def _if_on(flags: Flags, flag: str, name: str) -> list[str]:
    return [name] if flags.is_on(flag) else []


def _parameter_encoder(flags: Flags) -> list[str]:
    if not flags.get("iree-parameter-encoder-output-file"):
        return []
    options = ["mode", "output-scope", "output-file"]
    split = _with_options("iree-stream-split-parameter-encoder", flags, "iree-parameter-encoder-", options)
    return [split, "iree-util-propagate-subranges", "symbol-dce"]


def _statistics(flags: Flags) -> list[str]:
    if not flags.get("iree-scheduling-dump-statistics-format"):
        return []
    prefix = "iree-scheduling-dump-statistics-"
    return [_with_options("iree-stream-dump-statistics", flags, prefix, ["format", "file"], rename="output-")]


def _with_options(name: str, flags: Flags, prefix: str, options: list[str], rename: str = "") -> str:
    """The pass `name`, with each flag `prefix + option` that was given as its option `rename + option`."""
    settings = []
    for option in options:
        if (value := flags.get(prefix + option)) is not None:
            if not set(value).isdisjoint("\"'{}"):
                raise FlagError(f"--{prefix}{option} cannot be honoured with quotes or braces in its value")
            settings.append(f'{rename}{option}="{value}"')
    return f"{name}{{{' '.join(settings)}}}" if settings else name
