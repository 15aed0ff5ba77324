"""The memory and time of a real call of a compiled model, on local-sync."""

from __future__ import annotations

import multiprocessing
import time
from pathlib import Path
from typing import NamedTuple

import iree.runtime as runtime
import numpy as np


class Cost(NamedTuple):
    peak: int
    total: int
    """The most bytes allocated at any time, with those of the module and the parameters, which are mapped."""
    seconds: float


def call(
    module: Path, function: str, inputs: list[np.ndarray], archive: Path | None = None, *, repeats: int = 1
) -> tuple[np.ndarray, Cost]:
    """A process has one allocator, which never forgets its peak, so each call gets its own."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(_call, (module, function, inputs, archive, repeats))


def _call(
    module: Path, function: str, inputs: list[np.ndarray], archive: Path | None, repeats: int
) -> tuple[np.ndarray, Cost]:
    instance, device = runtime.VmInstance(), runtime.get_driver("local-sync").create_default_device()
    program, index = runtime.VmModule.mmap(instance, str(module)), runtime.ParameterIndex()
    if archive:
        index.load(str(archive))
    parameters = runtime.create_io_parameters_module(instance, index.create_provider(scope="model"))
    context = runtime.VmContext(instance, modules=[parameters, runtime.create_hal_module(instance, device), program])
    main = runtime.FunctionInvoker(context, device, program.lookup_function(function))
    arguments = [runtime.asdevicearray(device, each) for each in inputs]
    loaded = device.allocator.statistics
    held = loaded["device_bytes_allocated"] - loaded["device_bytes_freed"]
    # Loading may have had a higher peak. With the gap to it filled, what is then added is the call's.
    gap = device.allocator.allocate_buffer(
        runtime.MemoryType.DEVICE_LOCAL, runtime.BufferUsage.DEFAULT, loaded["device_bytes_peak"] - held or 64
    )
    times = []
    for _ in range(repeats):
        start = time.thread_time()
        result = np.array(main(*arguments).to_host())
        times.append(time.thread_time() - start)
    peak = device.allocator.statistics["device_bytes_peak"] - held - gap.byte_length()
    mapped = module.stat().st_size + sum(entry.length for _, entry in index.items())
    return result, Cost(peak, mapped + max(loaded["device_bytes_peak"], held + peak), min(times))
