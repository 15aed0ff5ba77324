"""Runs a compiled `WideProgram` as its caller would, with parameters, imports, storage and fences, and checks it."""

import ctypes
import itertools
import re
import threading
from dataclasses import dataclass

import iree.runtime as runtime
import numpy as np

from tests.oracles.execution import Outcome, copy, download, in_process, is_mappable, new_fence
from tests.oracles.wide_programs import SCOPE, imported

_SECONDS = 15
_BLOCKED_SECONDS = 2
"""How long an asynchronous call may take to return before it counts as waiting for its fence."""
_TRANSIENT_BYTES = 1 << 20
_SPARE_BYTES = 64
"""How much larger an output buffer is than its result."""
_JUNK = 0x5A
_ELEMENT_TYPES = {
    1: runtime.HalElementType.INT_8,
    2: runtime.HalElementType.INT_16,
    4: runtime.HalElementType.INT_32,
}


@dataclass(frozen=True)
class Environment:
    """What a module needs in order to load, for all the programs in it."""

    parameters: dict[str, np.ndarray]
    imports: dict[str, bool]
    """For each function of `host`, whether it takes storage for its result."""

    @classmethod
    def of(cls, programs):
        parameters = {key: array for each in programs for key, array in each.parameters.items()}
        return cls(parameters, {name: output for each in programs for name, output in each.imports.items()})


def execute_wide(module, environment, calls, driver):
    """What goes wrong, as an `Outcome`. With no calls, it only loads the module, which runs the initializers."""
    return in_process(_report, module, environment, calls, driver, seconds=_SECONDS)


def _report(sender, module, environment, calls, driver):
    """Answers while the device is still alive, as IREE's Python bindings can deadlock when they destroy one."""
    try:
        caller = _Caller(environment, driver)
        caller.load(module)
        sender.send(Outcome(next(caller.faults(calls), None)))
    except (RuntimeError, ValueError, IndexError) as error:
        status = re.search(r"\b(?!UNKNOWN)[A-Z_]{7,}; .*", str(error))
        sender.send(Outcome(f"a call fails: {(status[0] if status else str(error)).splitlines()[0][:200]}"))


class _Caller:
    def __init__(self, environment, driver):
        self.environment, self.driver = environment, driver
        self.device = runtime.get_driver(driver).create_default_device()
        self.parameters = {key: _aligned(array) for key, array in environment.parameters.items()}
        self.transients = self.upload(np.full(_TRANSIENT_BYTES, _JUNK, np.int8)).get_buffer()
        self.checked, self.minor_faults = [], []
        self.is_blocking = driver != "local-task"
        """Whether a wait fence is signalled before its call.

        local-sync runs all work within the call. Vulkan's driver can hang on a later signal, whatever the module.
        """

    # Modules

    def load(self, module):
        instance, index = runtime.VmInstance(), runtime.ParameterIndex()
        for key, array in self.parameters.items():
            index.add_buffer(key, array)
        check = runtime.PyModuleInterface("check", lambda _: object())
        check.export("expect_eq", "0rrr_v", self.record)
        host = runtime.PyModuleInterface("host", lambda _: object())
        for name, has_output in self.environment.imports.items():
            host.export(name, "0rr_r" if has_output else "0r_r", self.compute)
        self.program = runtime.VmModule.copy_buffer(instance, module)
        modules = [
            runtime.create_io_parameters_module(instance, index.create_provider(scope=SCOPE)),
            runtime.create_hal_module(instance, self.device),
            check.create(),
            host.create(),
        ]
        self.context = runtime.VmContext(instance, modules=[*modules, self.program])

    def record(self, _module, _device, first, _second):
        self.checked.append(download(self.device, first.deref(runtime.HalBufferView)))

    def compute(self, _module, source, storage=None):
        given = download(self.device, source.deref(runtime.HalBufferView))
        result = self.upload(imported(given))
        if storage is None:
            return result.ref
        copy(self.device, result.get_buffer(), storage.deref(runtime.HalBufferView).get_buffer())
        return storage

    # Buffers

    def upload(self, array):
        return self.device.allocator.allocate_buffer_copy(
            runtime.MemoryType.DEVICE_LOCAL | runtime.MemoryType.HOST_VISIBLE,
            runtime.BufferUsage.DEFAULT | runtime.BufferUsage.MAPPING,
            self.device,
            np.ascontiguousarray(array),
            _ELEMENT_TYPES[array.itemsize],
        )

    # Calls

    def faults(self, calls):
        """Wrong contents come first, so that a blocked call or a shared buffer does not hide them."""
        held = []
        for number, call in enumerate(calls, 1):
            held += self.call(call, f"call {number}")
            if not _are_same_in_any_order(self.checked, call.checked):
                yield f"an operand of a check is wrong after call {number}"
            if not call.results:
                continue  # the next call follows at once, so that it can overtake this one
            for name, view, right in held:  # what earlier calls took and gave must not change either
                if tuple(view.shape) != right.shape:
                    yield f"{name} has the wrong shape after call {number}"
                if not np.array_equal(download(self.device, view), right):
                    yield f"{name} is wrong after call {number}"
        for key, array in self.parameters.items():
            if not np.array_equal(array, self.environment.parameters[key]):
                yield f"a parameter is overwritten: {key}"
        yield from self.minor_faults

    def call(self, call, label):
        """Returns each view that the caller holds afterwards, with its name and its right contents."""
        function, self.checked = call.function, []
        arguments = [self.upload(array) for array in call.arguments]
        buffers = [self.upload(_padded(np.full_like(call.results[each], _JUNK))) for each in function.buffers]
        inputs, outputs = runtime.VmVariantList(16), runtime.VmVariantList(8)
        for view in arguments:
            inputs.push_ref(view)
        for number in call.controls:
            inputs.push_int(number)
        for view in buffers:
            inputs.push_ref(view.get_buffer())
        if function.has_transients:
            inputs.push_ref(self.transients)
        if function.has_fences:
            self.invoke_with_fences(call, label, arguments, inputs, outputs)
        else:
            self.context.invoke(self.program.lookup_function(function.name), inputs, outputs)
        results = [outputs.get_as_object(index, runtime.HalBufferView) for index in range(len(outputs))]
        if _share_bytes(results):
            self.minor_faults.append(f"two results of {label} share bytes")

        held = [(f"result {i} of {label}", *pair) for i, pair in enumerate(zip(results, call.results, strict=True))]
        for index, view in enumerate(arguments):
            if index in function.donated:
                right = call.results[function.donated[index]]
                start = runtime.HalBufferView(view.get_buffer(), right.shape, _ELEMENT_TYPES[right.itemsize])
                held.append((f"donated argument {index} of {label}", start, right))
            else:
                held.append((f"argument {index} of {label}", view, call.arguments[index]))
        for view, result in zip(buffers, function.buffers, strict=True):
            held.append((f"output buffer {result} of {label}", view, _padded(call.results[result])))
        return held

    def invoke_with_fences(self, call, label, arguments, inputs, outputs):
        """If the call need not block, its arguments get their contents, and its fence its signal, after it returns."""
        entry = self.program.lookup_function(call.function.name)
        ready, done = new_fence(self.device), new_fence(self.device)
        inputs.push_ref(ready)
        inputs.push_ref(done)
        if call.function.may_block or self.is_blocking:
            ready.signal()
            self.context.invoke(entry, inputs, outputs)
        else:
            returned = threading.Event()

            def release():
                if not returned.wait(_BLOCKED_SECONDS):
                    self.is_blocking = True
                    self.minor_faults.append(f"the caller of {label} is blocked until its fence is signalled")
                for view, array in zip(arguments, call.arguments, strict=True):
                    _write(view, array)
                ready.signal()

            for view, array in zip(arguments, call.arguments, strict=True):
                _write(view, np.full_like(array, _JUNK))
            threading.Thread(target=release).start()
            self.context.invoke(entry, inputs, outputs)
            returned.set()
        done.wait()
        ready.wait()


def _aligned(array):
    """A copy at the start of a page, which every driver can use without copying it again."""
    room = np.zeros(array.nbytes + 2 * 4096, np.uint8)
    aligned = room[-room.ctypes.data % 4096 :][: array.nbytes].view(array.dtype)
    aligned[:] = array
    return aligned


def _padded(array):
    return np.concatenate([array, np.full(_SPARE_BYTES // array.itemsize, _JUNK, array.dtype)])


def _are_same_in_any_order(found, right):
    """Checks do not depend on each other, and IREE runs each when its operands are ready."""
    return sorted(each.tolist() for each in found) == sorted(each.tolist() for each in right)


def _mapped(view):
    return view.map().asarray([view.byte_length], np.dtype(np.uint8))


def _write(view, array):
    mapped = _mapped(view)
    ctypes.memmove(mapped.ctypes.data, array.tobytes(), array.nbytes)


def _share_bytes(views):
    """Compares addresses. Of the buffers that the host cannot map, it finds only those that are the same."""
    if any(a.get_buffer().ref == b.get_buffer().ref for a, b in itertools.combinations(views, 2)):
        return True
    mapped = [_mapped(view) for view in views if is_mappable(view)]
    return any(np.shares_memory(a, b) for a, b in itertools.combinations(mapped, 2))
