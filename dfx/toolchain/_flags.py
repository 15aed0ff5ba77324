"""iree-compile's flags: how they are spelled, which step of the split gets each, and which it cannot honour."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator

from dfx._errors import DfxError, suggest
from dfx._files import normalize_text, read_bytes
from dfx.toolchain._tools import known_flags

_BEFORE_STREAM = ("start", "input", "abi", "preprocessing", "global-optimization", "dispatch-creation", "flow")
_FROM_STREAM = ("stream", "executable-sources", "executable-configurations", "executable-targets", "hal", "vm", "end")
_PER_STEP = ("compile-from", "compile-to", "emit-mlir-bytecode", "emit-mlir-bytecode-version")
"""Each step has its own setting of these."""
_MOST_FILES_DEEP = 32

_OVERWRITTEN = "each step of the split compile would overwrite what the one before wrote"
_NO_COMPILE = "it compiles nothing; give it to iree-compile itself"
_REFUSED = {
    "o": "the output is named separately",
    "split-input-file": "a model is one module",
    "dump-compilation-phases-to": "iree-compile does not run the stream phase here; use --compile-to for one phase",
    **dict.fromkeys(
        ("mlir-print-ir-tree-dir", "log-actions-to", "remarks-filter", "remarks-output-file"), _OVERWRITTEN
    ),
    **dict.fromkeys(("help", "help-hidden", "help-list", "help-list-hidden", "version"), _NO_COMPILE),
    **dict.fromkeys(("iree-hal-list-target-backends", "iree-list-plugins"), _NO_COMPILE),
}

TARGET_SETTINGS = {
    "iree-stream-partitioning-favor": "favor",
    "iree-stream-resource-index-bits": "index_bits",
    "iree-stream-resource-max-allocation-size": "max_allocation_size",
    "iree-stream-resource-max-range": "max_buffer_range",
    "iree-stream-resource-min-offset-alignment": "min_buffer_offset_alignment",
}
"""The flags that dfx's own steps obey too, each with its key in `analyses.target`."""
_STREAM_FLAGS = {
    *TARGET_SETTINGS,
    # These concern only passes of IREE's that still run.
    "iree-scheduling-dump-statistics-file",
    "iree-scheduling-dump-statistics-format",
    "iree-scheduling-initialization-mode",
    "iree-scheduling-optimize-bindings",
    "iree-stream-affinity-solver-max-iterations",
    "iree-stream-annotate-input-affinities",
    "iree-stream-emulate-memset",
    "iree-stream-experimental-transfer-to-replicate-globals",
    "iree-stream-experimental-unify-encoding-for-globals",
    "iree-stream-resource-alias-mutable-bindings",
    "iree-stream-resource-memory-model",
}
"""All the flags of the stream phase that are honoured. One that a later IREE adds is refused until it is listed."""


class FlagError(DfxError):
    """A flag is not one of iree-compile's, or a compile that is split cannot honour it."""


def expand_files(arguments: Iterable[str], depth: int = 0) -> Iterator[str]:
    """Replace each `@FILE` with the arguments in that file, as LLVM's tools do."""
    for argument in arguments:
        if not argument.startswith("@") or argument in ("@", "@-"):
            yield argument
            continue
        if depth == _MOST_FILES_DEEP:
            raise FlagError(f"{argument} includes itself")
        try:
            words = shlex.split(normalize_text(read_bytes(argument[1:]), argument[1:]).decode(errors="surrogateescape"))
        except ValueError as error:
            raise FlagError(f"cannot read the flags in {argument}: {str(error).lower()}") from None
        yield from expand_files(words, depth + 1)


def flag_name(argument: str) -> str:
    """LLVM's tools take one dash or two."""
    return argument.lstrip("-").partition("=")[0]


def takes_next(argument: str) -> bool:
    """Whether this flag's value is the argument after it."""
    return "=" not in argument and known_flags("iree-compile").get(flag_name(argument), False)


class Flags:
    """A user's iree-compile flags, checked."""

    def __init__(self, arguments: Iterable[str]) -> None:
        if isinstance(arguments, str):
            raise TypeError("flags must be a list of strings, not one string")
        self._given = list(_settings(expand_files(arguments)))
        for name, value in self._given:
            if reason := _obstacle(name, value):
                raise FlagError(f"{_spelled(name, value)} cannot be honoured: {reason}")

    def get(self, name: str) -> str | None:
        """The last value given; `true` for a switch that stands alone."""
        values = ["true" if value is None else value for given, value in self._given if given == name]
        return values[-1] if values else None

    def is_on(self, name: str) -> bool:
        return self.get(name) in ("true", "True", "TRUE", "1", "")

    @property
    def fuses_bindings(self) -> bool:
        return self.get("iree-scheduling-optimize-bindings") is None or self.is_on("iree-scheduling-optimize-bindings")

    def any_starts_with(self, prefix: str) -> bool:
        return any(name.startswith(prefix) for name, _ in self._given)

    def given(self) -> list[str]:
        return [_spelled(name, value) for name, value in self._given]

    def only(self, *names: str) -> list[str]:
        return [_spelled(name, value) for name, value in self._given if name in names]

    def for_compile(self) -> list[str]:
        """What both runs of iree-compile get. Each ignores the flags of phases that it does not run."""
        return [*self._defaults(), *(_spelled(name, value) for name, value in self._given if name not in _PER_STEP)]

    def for_opt(self) -> list[str]:
        """What the stream phase gets: passes read many flags directly, and iree-opt has all of those."""
        flags = [_spelled(name, value) for name, value in self._given if name in known_flags("iree-opt")]
        return flags + [f"--verify-each={value}" for value in [self.get("verify")] if value]

    def _defaults(self) -> Iterator[str]:
        """The local CPU, as far as the user has not chosen."""
        if not self.only("iree-hal-target-backends", "iree-hal-target-device"):
            yield "--iree-hal-target-device=local"
        if not self.only("iree-hal-target-backends", "iree-hal-local-target-device-backends"):
            yield "--iree-hal-local-target-device-backends=llvm-cpu"
        if not self.only("iree-llvmcpu-target-cpu", "iree-llvmcpu-target-cpu-features", "iree-llvmcpu-target-triple"):
            yield "--iree-llvmcpu-target-cpu=generic"


def _settings(arguments: Iterator[str]) -> Iterator[tuple[str, str | None]]:
    for argument in arguments:
        name, known = flag_name(argument), known_flags("iree-compile")
        if not argument.startswith("-"):
            raise FlagError(f"{argument} is not a flag")
        if name not in known:
            close = suggest(f"--{name}", [f"--{other}" for other in known])
            hint = f"; did you mean --iree-opt-level={name}?" if name in ("O0", "O1", "O2", "O3") else close
            raise FlagError(f"iree-compile has no flag {argument.partition('=')[0]}{hint}")
        value = argument.partition("=")[2] if "=" in argument else None
        if takes_next(argument) and (value := next(arguments, None)) is None:
            raise FlagError(f"--{name} needs a value")
        yield name, value


def _obstacle(name: str, value: str | None) -> str | None:
    """Why a compile that is split around refinement cannot do what this flag asks, or None if it can."""
    if name in ("compile-from", "compile-to") and value not in (*_BEFORE_STREAM, *_FROM_STREAM):
        return f"the phases are {', '.join((*_BEFORE_STREAM, *_FROM_STREAM))}"
    if name == "compile-from" and value in _FROM_STREAM:
        return "usage is refined before that point"
    if name == "compile-to" and value in _BEFORE_STREAM:
        return "usage is refined after that point; use iree-compile itself"
    if (name == "compile-mode" and value != "std") or (name, value) == ("iree-execution-model", "host-only"):
        return "it leaves out the stream phase, where usage is refined"
    if name in ("mlir-print-ir-before", "mlir-print-ir-after") and "iree-stream-refine-usage" in (value or ""):
        return "that pass does not run; `dfx lower` writes its input, and `dfx opt --refine-usage` the result"
    if name.startswith(("iree-stream-", "iree-scheduling-")) and name not in _STREAM_FLAGS:
        return "dfx replaces a part of the stream phase, and does not know what this flag means for it"
    if (
        name == "iree-stream-resource-min-offset-alignment"
        and (value or "").isdecimal()
        and int(value or 0).bit_count() != 1
    ):
        return "an alignment is a power of two"
    return _REFUSED.get(name)


def _spelled(name: str, value: str | None) -> str:
    return f"--{name}" if value is None else f"--{name}={value}"
