"""What one call of each public function allocates and copies, read from the IR at the end of IREE's stream phase.

    for each in footprints(facts):
        print(each.function, each.peak, each.copied)

A buffer is held until the last reference to it dies, so the peak follows from the liveness of values, path by path and
through calls. Copies are counted on the path that copies most, with the trip counts that the ranges prove. This is
exact for a driver that finishes each command before the host goes on. One that lets the host run ahead can hold more.

`dfx.device.memory` takes a model or earlier IR there, and adds the warnings, which only earlier IR shows.
"""

from analyses.footprint._footprint import footprints
from analyses.footprint._load_timeline import LoadTimeline, load_timeline
from analyses.footprint._loading import named_parameters
from analyses.footprint._records import (
    Allocation,
    Amount,
    Argument,
    CopyCommand,
    DeviceFootprint,
    Footprint,
    Layer,
    OverwriteWarning,
    Process,
    Share,
    TimelineBuffer,
    TimelineStep,
    Weight,
)

__all__ = [
    "Allocation",
    "Amount",
    "Argument",
    "CopyCommand",
    "DeviceFootprint",
    "Footprint",
    "Layer",
    "LoadTimeline",
    "OverwriteWarning",
    "Process",
    "Share",
    "TimelineBuffer",
    "TimelineStep",
    "Weight",
    "footprints",
    "load_timeline",
    "named_parameters",
]
