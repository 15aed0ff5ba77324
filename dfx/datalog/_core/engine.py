"""One run's share of the core: calls into it, calls back out of it, and its errors as exceptions."""

from __future__ import annotations

import ctypes
from array import array
from collections.abc import Callable, Generator, Iterable, Mapping
from itertools import count
from typing import Any
from weakref import WeakValueDictionary

from dfx.datalog._core.library import UNLIMITED, C, load_library

_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


class Stopped(Exception):
    """The core gave up with one of its `Status`es. `culprit` is the address of a table that has too many rows."""

    def __init__(self, status: int, culprit: int = 0) -> None:
        self.status, self.culprit = status, culprit


def address(buffer: array[Any]) -> int:
    return buffer.buffer_info()[0]


def sizes(values: Iterable[int]) -> array[int]:
    """A C array of sizes or addresses."""
    return array("Q", values)


class Function:
    """A Python function that the core can call by its `number`, for as long as this object lives."""

    def __init__(self, engine: Engine, serve: Callable[[Any], object]) -> None:
        """`serve` gets the core's `Request`."""
        self.serve, self.number = serve, next(engine.function_numbers)
        engine.functions[self.number] = self


class Engine:
    def __init__(self, word_size: int, max_memory: int, poll: Callable[[], None]) -> None:
        """`poll` is called every few milliseconds of a long computation, and may stop it by raising."""
        self.library, self.word_bytes = load_library(word_size), word_size // 8
        self.typecode = "I" if word_size == 32 else "Q"
        """That of an array of words."""
        self.struct = C.Engine(max_memory=max_memory, max_work=UNLIMITED, threads=1)
        self.address = ctypes.addressof(self.struct)
        self.functions: WeakValueDictionary[int, Function] = WeakValueDictionary()
        self.function_numbers = count(1)
        self._poll = Function(self, lambda request: poll())
        self.struct.poll = self._poll.number
        self._raised: list[BaseException] = []
        self._server = _Server(self.functions, self._raised, self.struct)
        self.struct.python = self._server.address

    def __del__(self) -> None:
        if hasattr(self, "address"):
            self.library.call("engine_release", self.address)

    def call(self, name: str, *arguments: Any) -> None:
        """Call a function of api.c."""
        if not (status := self.library.call(name, *arguments)):
            return
        culprit, self.struct.culprit = self.struct.culprit, 0
        if status == C.PYTHON_FAILED:
            raise self._raised.pop()
        if status == C.BAD_OPERAND:
            raise self.functions[C.Operation.from_address(culprit).function].serve(self.struct.operand)  # type: ignore[misc]
        raise Stopped(status, culprit)

    def input_bytes(self, request: Any, number: int) -> bytes:
        """The words of one column of a request's inputs."""
        start = ctypes.c_size_t.from_address(request.inputs + number * ctypes.sizeof(ctypes.c_size_t)).value
        return ctypes.string_at(start, request.count * self.word_bytes)

    def input_words(self, request: Any, number: int) -> array[int]:
        return array(self.typecode, self.input_bytes(request, number))

    def respond(self, request: Any, words: bytes) -> None:
        assert len(words) == request.count * self.word_bytes
        ctypes.memmove(request.output, words, len(words))


class _Server:
    """A C function, at `address`, that answers the core's requests. It adds an exception to `raised`.

    ctypes would print an exception and go on. A plain function could get a KeyboardInterrupt before it enters its
    `try`, so this is a generator, which resumes inside its own.
    """

    def __init__(self, functions: Mapping[int, Function], raised: list[BaseException], engine: Any) -> None:
        next(generator := _serve(functions, raised, engine))
        self._callback = _Callback(generator.send)
        self.address = ctypes.cast(self._callback, ctypes.c_void_p).value


def _serve(functions: Mapping[int, Function], raised: list[BaseException], engine: Any) -> Generator[None, int, None]:
    inner = None  # serves while this one is busy, since a function may call the core, and a generator is not reentrant
    own = request = None
    while True:
        try:
            while True:
                request = None
                request = C.Request.from_address((yield))
                own, inner = engine.python, inner or _Server(functions, raised, engine)
                engine.python = inner.address
                functions[request.function].serve(request)
                engine.python, request.is_done = own, True
        except GeneratorExit:
            return
        except BaseException as error:
            engine.python = own or engine.python
            if request is not None:
                request.is_done = False
            raised.append(error)


class Symbols:
    """Interned strings, as text in which a byte that is not UTF-8 is a lone surrogate."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._struct = engine, C.Symbols(engine=engine.address)
        self.address = ctypes.addressof(self._struct)
        self._result = array(engine.typecode, [0])

    def __del__(self) -> None:
        self._engine.library.call("symbols_release", self.address)

    def intern(self, text: str) -> int:
        data = text.encode(errors="surrogateescape")
        self._engine.call("dfx_intern", self.address, data, len(data), address(self._result))
        return self._result[0]

    def text(self, symbol: int) -> str:
        start, end = _Bounds.from_address(self._struct.starts + symbol * ctypes.sizeof(ctypes.c_size_t))
        return ctypes.string_at(self._struct.text + start, end - start).decode(errors="surrogateescape")


_Bounds = ctypes.c_size_t * 2
