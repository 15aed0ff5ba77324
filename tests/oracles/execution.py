"""Runs a compiled module and compares it with a reference. Each run gets a process, as a wrong module can crash one."""

import multiprocessing
from dataclasses import dataclass

import iree.runtime as runtime
import numpy as np

DRIVERS = ("local-sync", "local-task")
_SECONDS = 60
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload([__name__, "tests.oracles.trials"])


@dataclass(frozen=True)
class Outcome:
    fault: str | None = None
    peak: int | None = None
    """The most bytes that the first call allocated at a time. Only local-sync counts them."""


def first_fault(module, calls, drivers=DRIVERS):
    """What goes wrong on any driver, or None."""
    faults = (f"on {driver}, {fault}" for driver in drivers if (fault := execute(module, calls, driver).fault))
    return next(faults, None)


def execute(module, calls, driver):
    """`module` is a vmfb's bytes. Each call has a function with its name and donated indices, arguments and results."""
    return in_process(_report, module, calls, driver)


def in_process(report, *arguments, seconds=_SECONDS):
    """The outcome that `report(sender, *arguments)` sends from a process of its own."""
    receiver, sender = _PROCESSES.Pipe(duplex=False)
    process = _PROCESSES.Process(target=report, args=(sender, *arguments))
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(seconds) else Outcome("a call does not end")
    except EOFError:
        return Outcome("a call crashes")
    finally:
        process.kill()
        process.join()


def download(device, view):
    """A copy of a view's contents. `to_host` fails on Vulkan for a buffer that the host cannot map."""
    if is_mappable(view):
        return np.array(runtime.DeviceArray(device, view).to_host())
    usage = runtime.BufferUsage.TRANSFER_TARGET | runtime.BufferUsage.MAPPING_SCOPED
    memory = runtime.MemoryType.HOST_LOCAL | runtime.MemoryType.DEVICE_VISIBLE
    staging = device.allocator.allocate_buffer(memory, usage, view.get_buffer().byte_length())
    copy(device, view.get_buffer(), staging)
    return np.array(staging.map().asarray(view.shape, runtime.HalElementType.map_to_dtype(view.element_type)))


def is_mappable(view):
    buffer = view.get_buffer()
    is_visible = int(buffer.memory_type()) & int(runtime.MemoryType.HOST_VISIBLE)
    return bool(is_visible and int(buffer.allowed_usage()) & int(runtime.BufferUsage.MAPPING_SCOPED))


def copy(device, source, target):
    done = new_fence(device)
    device.queue_copy(source, target, runtime.HalFence(0), done)
    done.wait()


def new_fence(device):
    return runtime.HalFence.create_at(device.create_semaphore(0), 1)


def _report(sender, module, calls, driver):
    """Answers while the device is still alive, as IREE's Python bindings can deadlock when they destroy one.

    They then hold the interpreter's lock and wait for the workers, one of which may need that lock to free the module.
    """
    try:
        instance = runtime.VmInstance()
        device = runtime.get_driver(driver).create_default_device()
        program = runtime.VmModule.copy_buffer(instance, module)
        context = runtime.VmContext(instance, modules=[runtime.create_hal_module(instance, device), program])
        sender.send(_run(context, device, program, calls))
    except (RuntimeError, ValueError, IndexError) as error:
        sender.send(Outcome(f"a call fails: {str(error).splitlines()[0][:200]}"))


def _agrees(found, right):
    if right.dtype.kind == "f":
        return found.shape == right.shape and np.allclose(found, right, rtol=1e-3, atol=1e-5)
    return np.array_equal(found, right)


def _run(context, device, program, calls):
    held, peak = [], None
    for number, call in enumerate(calls, 1):
        arguments = [runtime.asdevicearray(device, array.copy()) for array in call.arguments]
        before = device.allocator.statistics
        results = runtime.FunctionInvoker(context, device, program.lookup_function(call.function.name))(*arguments)
        if peak is None:
            in_use = before["device_bytes_allocated"] - before["device_bytes_freed"]
            peak = device.allocator.statistics["device_bytes_peak"] - in_use
        results = results if isinstance(results, tuple) else [results]
        held += [
            (f"result {i} of call {number}", *pair) for i, pair in enumerate(zip(results, call.results, strict=True))
        ]
        held += [
            (f"argument {i} of call {number}", *pair)
            for i, pair in enumerate(zip(arguments, call.arguments, strict=True))
            if i not in call.function.donated
        ]
        for name, found, right in held:  # what earlier calls took and gave must not change either
            if not _agrees(download(device, found._buffer_view), right):
                return Outcome(f"{name} is wrong after call {number}")
    return Outcome(None, peak)
