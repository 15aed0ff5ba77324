"""The passes of IREE 3.14's stream phase, before and after `iree-stream-refine-usage`.

They are spelled out because IREE's own dump of its pipeline hides the per-function passes and cannot be replayed.
A test compares them, pass by pass, with what the installed iree-compile runs.
"""

from __future__ import annotations

from dfx.pipeline._flags import FlagError, Flags

_CLEANUP = "iree-stream-cleanup-pipeline"


def before_refinement(flags: Flags) -> str:
    return _pipeline(
        "iree-util-verify-initialization-order",
        "iree-stream-tensor-transformation-pipeline",
        "iree-stream-specialize-encodings",
        _per_function("iree-stream-encode-host-tensors"),
        "stream.executable(iree-stream-encode-device-tensors)",
        "iree-stream-materialize-encodings",
        _per_function("iree-stream-layout-slices"),
        _CLEANUP,
        "iree-stream-verify-lowering-to-async-resources",
        *_parameter_encoder(flags),
        _per_function("iree-stream-materialize-copy-on-write", "canonicalize"),
        "iree-stream-elide-async-copies",
        _per_function("canonicalize", "iree-stream-emplace-allocations"),
    )


def after_refinement(flags: Flags) -> str:
    waits = flags.get("iree-scheduling-initialization-mode") != "async"
    return _pipeline(
        _per_function("canonicalize"),
        "iree-stream-elide-async-copies",
        _CLEANUP,
        "iree-stream-verify-async-access-ranges",
        "iree-stream-place-transfer-executions",
        _per_function("iree-stream-schedule-execution", "iree-stream-schedule-concurrency"),
        *(["iree-stream-sync-initializers"] if waits else []),
        "iree-stream-propagate-timepoints",
        "iree-stream-materialize-builtins",
        _CLEANUP,
        "iree-stream-verify-lowering-to-async",
        "iree-stream-cmd-transformation-pipeline",
        *_statistics(flags),
        _with_options("iree-stream-optimization-pipeline", flags, "iree-scheduling-", ["optimize-bindings"]),
        _CLEANUP,
        "symbol-dce",
    )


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


def _per_function(*passes: str) -> str:
    return ",".join(f"{anchor}({','.join(passes)})" for anchor in ("func.func", "util.initializer", "util.func"))


def _pipeline(*passes: str) -> str:
    return f"--pass-pipeline=builtin.module({','.join(passes)})"
