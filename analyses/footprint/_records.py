"""What a footprint says. A figure that is not known is None, and never 0."""

from __future__ import annotations

from dataclasses import dataclass

from dfx import Location
from dfx.ir import Op


@dataclass(frozen=True, kw_only=True)
class Amount:
    """A number of bytes or of times."""

    number: int | None
    formula: str | None = None
    """Where it depends on the arguments' dimensions: such as `512*arg0[1] + 64`."""
    is_upper_bound: bool = False
    most: int | None = None
    """Where there is no number: the worst case under the bounds that the model declares or the user gives."""

    def __str__(self) -> str:
        text = self.formula or "unknown" if self.number is None else f"{self.number:,}"
        return f"at most {text}" if self.is_upper_bound and text != "unknown" else text


@dataclass(frozen=True, kw_only=True)
class TimelineBuffer:
    """A tensor, or other bytes, in an allocation of the call."""

    size: Amount
    shape: str | None
    """As the kernel that writes it has it, with its element type: `8192xf32`."""
    model_shape: str | None = None
    """As the model has it: `2x64x64xf32`."""
    note: str | None = None
    """If it is only a rearrangement of another tensor: `broadcast of 1x64x64`, `repeat of ...`, `transpose of ...`."""
    op: Op
    """The command that first writes it; for bytes that none writes, the allocation."""
    source: Location | None
    """The user's line that `op` comes from."""
    library_source: Location | None = None
    """The line in a library, such as transformers, that the user's line leads to."""
    layer: str | None = None
    """Such as `layers.1.mlp.up_proj`. It has a star for the number if several blocks share the tensor."""
    device: str | None
    first: int
    last: int
    """The steps at which it is in use."""


@dataclass(frozen=True, kw_only=True)
class Share:
    """A part of the peak. The shares add up to it."""

    buffer: TimelineBuffer
    size: Amount
    is_in_use: bool
    """False for bytes that are allocated at the peak, but that `buffer` uses only earlier or later."""


@dataclass(frozen=True, kw_only=True)
class Allocation:
    size: Amount
    op: Op
    device: str | None
    first: int
    last: int
    """The steps at which it is held. One that lasts into the next trip of a loop is listed again for those steps."""


@dataclass(frozen=True, kw_only=True)
class TimelineStep:
    """A command, or a wave of them. The steps are in the order of the text, with each loop once and calls inlined."""

    op: Op
    allocated: Amount
    in_use: Amount


@dataclass(frozen=True, kw_only=True)
class CopyCommand:
    size: Amount
    times: Amount
    """How often it runs in one call, on the path where it runs most."""
    is_counted: bool
    """Whether it is on the path that copies most, which is the one that the total is of."""
    shape: str | None
    model_shape: str | None
    cause: str
    remedy: str | None
    op: Op
    source: Location | None
    library_source: Location | None
    layer: str | None
    device: str | None
    step: int


@dataclass(frozen=True, kw_only=True)
class Argument:
    index: int
    shape: str | None
    size: Amount
    is_overwritten: bool
    donation: str | None
    """For a donated or mutable argument: `in place`, `copied back` or `unused`."""


@dataclass(frozen=True, kw_only=True)
class Weight:
    """Storage that is there between calls."""

    name: str
    """A parameter's scope and key; the key and what was done to it; or the globals that hold it."""
    layer: str | None
    is_derived: bool
    """Whether it is computed from a parameter while the module loads."""
    size: Amount
    is_state: bool
    """Whether calls may change it."""
    device: str | None


@dataclass(frozen=True, kw_only=True)
class Layer:
    """What one module of the model adds to the total, without the modules within it."""

    name: str
    parameters: Amount
    parameter_shapes: tuple[str, ...] = ()
    """Such as `512x64xf32`, in the order of the parameters' names. Without the model, they are sizes in bytes."""
    derived: Amount
    """The copies of its parameters that loading makes and keeps."""
    live: Amount
    """Its tensors that are in use at the peak of the call."""


@dataclass(frozen=True, kw_only=True)
class OverwriteWarning:
    """A write that destroys a value that is still needed, or an argument that was not donated."""

    message: str
    source: Location | None
    needed_at: Location | None
    argument: int | None = None
    """The index of the argument that it destroys."""


@dataclass(frozen=True, kw_only=True)
class DeviceFootprint:
    name: str
    peak: Amount
    copied: Amount
    weight_size: Amount


@dataclass(frozen=True, kw_only=True)
class Process:
    """All that a process needs in order to load the module and make one call."""

    total: Amount
    """What is mapped, plus the greater of the peak of loading and that of the call, with all that it finds there."""
    constants: Amount
    parameters: Amount
    """These two are mapped. Each parameter that the model names counts, whether or not it is used."""
    derived: Amount
    """What loading allocates and keeps: copies of weights, and state."""
    retained: Amount
    """What earlier calls add to that, by storing buffers in globals. The first call finds none of it."""
    load_peak: Amount
    scratch: Amount
    """What the caller must provide as `iree.abi.transients`."""
    largest_allocation: Amount


@dataclass(frozen=True, kw_only=True, repr=False)
class Footprint:
    """Of one call of a public function."""

    function: str
    peak: Amount
    """The most bytes that the call has allocated at a time, results included, on the worst path."""
    process: Process
    live: tuple[Share, ...]
    staging: Amount
    """The most bytes that it has allocated at a time for the host to read or write."""
    argument_size: Amount
    weight_size: Amount
    copied: Amount
    copies: tuple[CopyCommand, ...]
    arguments: tuple[Argument, ...]
    weights: tuple[Weight, ...]
    layers: tuple[Layer, ...]
    """The costliest first, by their worst case. Those that have none come before all others."""
    devices: tuple[DeviceFootprint, ...]
    warnings: tuple[OverwriteWarning, ...] | None
    """None if the IR is too late in the pipeline to tell."""
    unknowns: tuple[str, ...]
    """Why figures are missing."""
    steps: tuple[TimelineStep, ...]
    peak_step: int | None
    allocations: tuple[Allocation, ...]
    buffers: tuple[TimelineBuffer, ...]

    @property
    def peak_bytes(self) -> int | None:
        return self.peak.number

    @property
    def total_bytes(self) -> int | None:
        return self.process.total.number

    @property
    def copied_bytes(self) -> int | None:
        return self.copied.number

    @property
    def overwritten_arguments(self) -> list[int]:
        return [argument.index for argument in self.arguments if argument.is_overwritten]

    def __repr__(self) -> str:
        return f"<Footprint of {self.function}: peak {self.peak} bytes, copied {self.copied} bytes>"
