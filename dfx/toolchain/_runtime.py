"""Calls the functions of a compiled module, in a child process, as a wrong module can crash or hang its caller."""

from __future__ import annotations

import os
import pickle
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from dfx._children import tie_to_this_thread

FENCE, BUFFER = "!hal.fence", "!hal.buffer"
ELEMENTS = {
    "i1": ("uint8", "BOOL_8"),
    **{f"i{bits}": (f"int{bits}", f"INT_{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": (f"float{bits}", f"FLOAT_{bits}") for bits in (16, 32, 64)},
    "bf16": ("uint16", "BFLOAT_16"),
    "complex<f32>": ("complex64", "COMPLEX_64"),
    "complex<f64>": ("complex128", "COMPLEX_128"),
}
"""For each element type of MLIR, how NumPy stores it and what IREE's runtime calls it."""
_BUFFER_BYTES = 1 << 26
"""The size of the storage that a caller provides for results or for scratch."""


class Array(NamedTuple):
    element: str
    stored: Any
    """A NumPy array. For an element type that is not in ELEMENTS, it has the bytes."""


class Call(NamedTuple):
    function: str
    arguments: Sequence[Array | int | float | str]
    """FENCE and BUFFER stand for a new one."""


class Return(NamedTuple):
    failure: str | None = None
    results: Sequence[Any] = ()
    arguments: Sequence[Any] = ()
    """As they are after the call."""
    earlier_results: Sequence[Any] = ()
    """Those of the call before, as they are after this one."""
    is_fatal: bool = False
    """Whether the process crashed or hung."""


class Session(NamedTuple):
    """What one process does. The calls share the module's state."""

    module: Path
    driver: str
    devices: int
    parameters: Mapping[tuple[str, str], Array]
    """By their scope and key."""
    calls: Sequence[Call]


class LoadError(Exception):
    """The module cannot be loaded on this machine."""


def execute(session: Session, *, seconds: float) -> list[Return]:
    """What each call returns, up to one that crashes or hangs."""
    with tempfile.TemporaryDirectory(prefix="dfx-") as folder:
        request, replies = Path(folder, "request"), Path(folder, "replies")
        request.write_bytes(pickle.dumps(session))
        replies.touch()
        command = [sys.executable, "-P", "-c", f"import {__name__} as m; m.serve()", str(request), str(replies)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        ending = "it crashes"
        try:
            subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=environment,
                timeout=seconds,
                preexec_fn=tie_to_this_thread(),
            )
        except subprocess.TimeoutExpired:
            ending = "it does not end"
        found = []
        with replies.open("rb") as file, suppress(EOFError, pickle.UnpicklingError):
            while True:
                found.append(pickle.load(file))
    loading, *returns = found or [Return(ending)]
    if loading.failure:
        raise LoadError(loading.failure)
    return returns if len(returns) == len(session.calls) else [*returns, Return(ending, is_fatal=True)]


# In the child


def serve() -> None:
    """It ends without freeing the device, as IREE's bindings can deadlock there."""
    session = pickle.loads(Path(sys.argv[1]).read_bytes())
    with open(sys.argv[2], "wb", buffering=0) as replies:
        try:
            caller = _Caller(session)
        except Exception as error:
            _reply(replies, Return(_status(error)))
            os._exit(0)
        _reply(replies, Return())
        for call in session.calls:
            try:
                _reply(replies, caller.call(call))
            except Exception as error:
                _reply(replies, Return(_status(error)))
    os._exit(0)


def _reply(file: BinaryIO, reply: Return) -> None:
    file.write(pickle.dumps(reply))


def _status(error: Exception) -> str:
    """IREE's status, without the place in IREE's source."""
    status = re.search(r"\b(?!UNKNOWN)[A-Z_]{7,}; [^;\n]*", str(error))
    return status[0] if status else str(error).partition("\n")[0]


class _Caller:
    def __init__(self, session: Session) -> None:
        import iree.runtime

        self._runtime = runtime = iree.runtime
        instance, driver = runtime.VmInstance(), runtime.get_driver(session.driver)
        devices = [driver.create_default_device() for _ in range(session.devices)]
        indices = {scope: runtime.ParameterIndex() for scope, _ in session.parameters}
        for (scope, key), array in session.parameters.items():
            indices[scope].add_buffer(key, array.stored.tobytes())
        providers = [index.create_provider(scope=scope) for scope, index in indices.items()]
        self._device, self._module = devices[0], runtime.VmModule.mmap(instance, os.fspath(session.module))
        hal = runtime.create_hal_module(instance, devices=devices)
        modules = [runtime.create_io_parameters_module(instance, *providers), hal, self._module]
        self._context, self._earlier = runtime.VmContext(instance, modules=modules), list[Any]()

    def call(self, call: Call) -> Return:
        runtime = self._runtime
        given = [self._argument(each) for each in call.arguments]
        inputs, outputs = runtime.VmVariantList(len(given)), runtime.VmVariantList(1)
        for each in given:
            push = inputs.push_int if isinstance(each, int) else inputs.push_float if isinstance(each, float) else None
            (push or inputs.push_ref)(each)
        fences = [each for each in given if isinstance(each, runtime.HalFence)]
        for fence in fences[:-1] or fences:  # of several, the last is for the function to signal
            fence.signal()
        self._context.invoke(self._module.lookup_function(call.function), inputs, outputs)
        for fence in fences:
            fence.wait()
        results = [self._result(outputs.get_variant(index)) for index in range(len(outputs))]
        earlier, self._earlier = self._earlier, results
        results, given, earlier = (list(map(self._download, listed)) for listed in (results, given, earlier))
        return Return(results=results, arguments=given, earlier_results=earlier)

    def _argument(self, argument: Array | int | float | str) -> Any:
        if isinstance(argument, Array):
            return self._upload(argument)
        if argument == BUFFER:
            return self._upload(Array("i8", np.zeros(_BUFFER_BYTES, np.int8))).get_buffer()
        return self._new_fence() if argument == FENCE else argument

    def _result(self, variant: Any) -> Any:
        is_view = isinstance(variant, self._runtime.VmRef) and variant.isinstance(self._runtime.HalBufferView)
        return variant.deref(self._runtime.HalBufferView) if is_view else variant

    def _new_fence(self) -> Any:
        return self._runtime.HalFence.create_at(self._device.create_semaphore(0), 1)

    def _upload(self, array: Array) -> Any:
        runtime = self._runtime
        memory, usage = runtime.MemoryType.DEVICE_LOCAL, runtime.BufferUsage.DEFAULT
        element = getattr(runtime.HalElementType, ELEMENTS[array.element][1])
        return self._device.allocator.allocate_buffer_copy(memory, usage, self._device, array.stored, element)

    def _download(self, held: Any) -> Array | int | float | None:
        """None for what is neither a tensor nor a number."""
        runtime = self._runtime
        if not isinstance(held, runtime.HalBufferView):
            return held if isinstance(held, int | float) else None
        source, stored = held.get_buffer(), np.zeros(0, np.uint8)
        if held.byte_length:
            usage = runtime.BufferUsage.TRANSFER_TARGET | runtime.BufferUsage.MAPPING_SCOPED
            memory = runtime.MemoryType.HOST_LOCAL | runtime.MemoryType.DEVICE_VISIBLE
            staging = self._device.allocator.allocate_buffer(memory, usage, source.byte_length())
            self._device.queue_copy(source, staging, runtime.HalFence(0), done := self._new_fence())
            done.wait()
            stored = np.array(staging.map().asarray([held.byte_length], np.dtype(np.uint8)))
        for element, (storage, name) in ELEMENTS.items():
            if int(getattr(runtime.HalElementType, name)) == int(held.element_type):
                return Array(element, stored.view(storage).reshape(held.shape))
        return Array("bytes", stored)
