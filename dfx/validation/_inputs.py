"""Arguments for the interpreter: plain ones first, then edge values and the program's own constants."""

from __future__ import annotations

import math
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from dfx._facts import Facts
from dfx.dialects import Role
from dfx.dialects._linkage import is_public
from dfx.interpreter import Unsupported
from dfx.interpreter._integers import is_integer, width
from dfx.interpreter._machine import as_held
from dfx.ir import Op, Type

Arguments = list[Any]
_MOST_ELEMENTS = 1 << 16
_POINTER_ELEMENTS = 64
_PLAIN_TRIALS = 8
_MOST_SHRINKS = 300
_MOST_SHOWN = 12
_FLOAT_EDGES = (0.0, -0.0, 1.0, -1.0, 0.1, math.inf, -math.inf, math.nan, 1e-40, 65504.0, 3e38, sys.float_info.max)
_PROMISES = ("noalias", "restrict")


def entry_points(facts: Facts) -> list[Op]:
    """The public functions."""
    return [op for op in facts.explorer.with_role(Role.FUNCTION) if op.has_body and is_public(op)]


class Inputs:
    """An endless, seeded supply. Raises Unsupported for a parameter that it cannot make up."""

    def __init__(self, function: Op, *programs: Facts) -> None:
        self._parameters = function.regions[0][0].arguments
        self._may_alias = not any(word in str(function.attribute("arg_attrs")) for word in _PROMISES)
        self._random = random.Random(0)
        self._constants = sorted({number for facts in programs for number in facts.shared(constants_in)})

    def __iter__(self) -> Iterator[Arguments]:
        trial = 0
        while True:
            self._is_plain = trial < _PLAIN_TRIALS or trial % 4 == 0
            self._extent = self._random.choice((8, 4, 4, 3, 2, 1) if self._is_plain else (16, 8, 5, 2, 1, 0))
            made: dict[Type, Any] = {}
            shares = self._may_alias and trial % 3 == 2
            arguments = []
            for type in (parameter.type for parameter in self._parameters):
                if not (shares and type in made and type.text.startswith(("memref", "!llvm.ptr")) and self._flip()):
                    made[type] = self._argument(type)
                arguments.append(made[type])
            yield arguments
            trial += 1

    def _flip(self) -> bool:
        return self._random.random() < 0.7

    def _argument(self, type: Type) -> Any:
        if type.text.startswith("!llvm.ptr"):
            as_floats = self._flip()
            return [self._small_float() if as_floats else self._random.randrange(4) for _ in range(_POINTER_ELEMENTS)]
        if type.element is None or type.shape is None or not type.text.startswith(("memref", "vector")):
            return self._number(type)
        count = math.prod(self._extent if size is None else size for size in type.shape)
        if count > _MOST_ELEMENTS:
            raise Unsupported(f"an argument of more than {_MOST_ELEMENTS:,} elements")
        pool = [self._number(type.element) for _ in range(min(count, 256))]
        return [pool[index % len(pool)] for index in range(count)]

    def _number(self, type: Type) -> float:
        if type.bit_width is None and not is_integer(type):
            raise Unsupported(f"an argument of the type {type}")
        choose, kind = self._random.choice, 0 if self._is_plain else self._random.randrange(5)
        near = choose(self._constants or [0])
        if not is_integer(type):
            choices = [self._small_float(), choose(_FLOAT_EDGES), near, near + choose((-0.5, 0.5))]
            number = [*choices, self._random.gauss(0, 100)][kind]
        else:
            bits, near = width(type), int(near) if math.isfinite(near) else 0
            edge = choose((0, 1, -1, 1 << bits - 1, (1 << bits - 1) - 1, (1 << bits - 1) + 1, 1 << bits // 2))
            small = self._random.randrange(max(self._extent + 1, 2))
            around = choose((near, near, -near)) + choose((0, 0, -1, 1))
            number = [small, edge, around, self._random.randint(-9, 9), self._random.getrandbits(bits)][kind]
        held: float = as_held(number, type)
        return held

    def _small_float(self) -> float:
        return self._random.randint(-12, 12) / 4


def constants_in(facts: Facts) -> set[float]:
    """The numbers that ops give or switch on. Get it with `facts.shared`."""
    explorer, found = facts.explorer, list[Any]()
    for op in explorer.ops():
        if name := explorer.row(op).constant:
            value = op.attribute(name)
            found += (
                islice(value, _MOST_SHOWN) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
            )
        elif op.successors or op.regions:
            found += op.attribute("case_values") or op.attribute("cases") or ()
    return {number for number in found if isinstance(number, int | float) and number == number}


def shrink(arguments: Arguments, fails: Callable[[Arguments], bool]) -> Arguments:
    """Move each number towards zero for as long as the arguments still fail."""
    budget = _MOST_SHRINKS
    while budget > 0:
        for candidate in _simpler(arguments):
            budget -= 1
            if fails(candidate):
                arguments = candidate
                break
            if budget <= 0:
                return arguments
        else:
            break
    return arguments


def _simpler(arguments: Arguments) -> Iterator[Arguments]:
    for index, argument in enumerate(arguments):
        if isinstance(argument, list):  # all its places change together, as they are one buffer
            yield from ([new if each is argument else each for each in arguments] for new in _simpler_lists(argument))
        else:
            yield from ([*arguments[:index], new, *arguments[index + 1 :]] for new in _simpler_numbers(argument))


def _simpler_lists(elements: list[float]) -> Iterator[list[float]]:
    """With all, half, and so on of the elements that are not zero made zero; at last with one that is smaller."""
    places = [index for index, each in enumerate(elements) if each != 0]
    step = len(places)
    while step:
        for start in range(0, len(places), step):
            zeroed = set(places[start : start + step])
            yield [type(each)(0) if index in zeroed else each for index, each in enumerate(elements)]
        step //= 2
    for index in places:
        yield from ([*elements[:index], new, *elements[index + 1 :]] for new in _simpler_numbers(elements[index]))


def _simpler_numbers(number: float) -> list[float]:
    if isinstance(number, float):
        candidates = [0.0, 1.0, -1.0, *([float(int(number)), float(int(number / 2))] if math.isfinite(number) else [])]
        return [each for each in candidates if not abs(each) >= abs(number)]
    half = int(math.copysign(abs(number) // 2, number))
    return [
        each for each in dict.fromkeys((0, -1, half, number - (1 if number > 0 else -1))) if abs(each) < abs(number)
    ]


def parameters_of(function: Op) -> list[tuple[str, str]]:
    """The name and the type of each."""
    return [(each.name, each.type.text) for each in function.regions[0][0].arguments]


def shown_call(function: str, parameters: Sequence[tuple[str, str]], arguments: Arguments) -> str:
    """Such as `@f(%x = -1, %m = [0.0, 1.0])`."""
    parts, first_with = [], dict[int, str]()
    for (name, type), argument in zip(parameters, arguments, strict=True):
        text = str(bool(argument)).lower() if type == "i1" else shown(argument)
        parts.append(f"{name} = {first_with.get(id(argument), text)}")
        if isinstance(argument, list):
            first_with.setdefault(id(argument), name)
    return f"{function}({', '.join(parts)})"


def shown(value: Any) -> str:
    if not isinstance(value, list | tuple):
        return "unset" if value is None else str(value)
    listed: Sequence[str] = [*map(shown, value[:_MOST_SHOWN]), *(["..."] if len(value) > _MOST_SHOWN else [])]
    return f"[{', '.join(listed)}]"
