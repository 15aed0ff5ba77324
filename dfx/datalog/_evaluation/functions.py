"""What the source of the operators calls. The results are those of Soufflé's C++ on x86."""

from __future__ import annotations

import math
import re
import struct
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from dfx._errors import InputError, Location
from dfx.datalog._evaluation.patterns import compile_pattern
from dfx.datalog._types import FLOAT, Float, Integer, spell

_LEADING_INTEGER = re.compile(r"-?0x[0-9a-fA-F]{1,99}|-?0b[01]{1,99}|\s*[-+]?[0-9]{1,99}", re.ASCII)


def encode(symbol: str) -> bytes:
    return symbol.encode(errors="surrogateescape")


def divide(dividend: int, divisor: int, at: Location) -> int:
    if not divisor:
        raise InputError(f"division of {dividend} by zero", at)
    return dividend // divisor if (dividend < 0) == (divisor < 0) else -(-dividend // divisor)


def divide_floats(dividend: float, divisor: float) -> float:
    return dividend / divisor if divisor else dividend * math.copysign(math.inf, divisor)


def power(base: float, exponent: float) -> float:
    try:
        return math.pow(base, exponent)
    except (OverflowError, ValueError):
        if base < 0 and exponent % 1:
            return math.inf - math.inf  # the NaN that the processor gives for an invalid operation
        return math.copysign(math.inf, base) if exponent % 2 == 1 else math.inf


def truncate(number: float, result: Integer) -> int:
    """A float that is out of range becomes the least number."""
    fits = math.isfinite(number) and (result.name == "unsigned" or result.least <= int(number) <= result.greatest)
    return int(number) if fits else result.least


def float_bits(number: float, type: Float) -> int:
    return int.from_bytes(struct.pack(">f" if type.bits == 32 else ">d", number))


def reinterpret(number: float, type: Integer | Float, result: Integer | Float) -> float:
    """`as` keeps the bits of a word."""
    word = float_bits(number, type) if isinstance(type, Float) else int(number) % (1 << type.bits)
    if isinstance(result, Integer):
        return word
    return float(struct.unpack(">f" if result.bits == 32 else ">d", word.to_bytes(result.bits // 8))[0])


def steps(start: int, stop: int, step: int | None = None) -> range:
    if step == 0:
        return range(start, start + (start != stop))
    return range(start, stop, step or (1 if start <= stop else -1))


def float_steps(type: Float, start: float, stop: float, step: float | None = None) -> Iterator[float]:
    step = (1.0 if start <= stop else -1.0) if step is None else step
    if not (step > 0 or step < 0):
        yield from [start] * (float(start) != float(stop))
        return
    while start < stop if step > 0 else stop < start:
        yield start
        start = type.round(start + step)


def float_sum(values: Iterable[float], type: Float) -> float:
    total = 0.0
    for value in values:
        total = type.round(total + value)
    return total


def numbers(floats: Sequence[float]) -> Sequence[float]:
    """Without the NaNs, unless there is nothing else."""
    return [number for number in floats if number == number] or floats


def substring(symbol: str, start: int, length: int) -> str:
    if start < 0:
        return ""
    return encode(symbol)[start : start + length if length >= 0 else None].decode(errors="surrogateescape")


def parse_integer(symbol: str, result: Integer, at: Location) -> int:
    with suppress(ValueError):
        if match := _LEADING_INTEGER.match(symbol):
            return result.accept(int(match[0], 0 if "x" in match[0] or "b" in match[0] else 10))
    raise InputError(f"{spell(symbol[:60])} is not {result.description}", at)


def parse_float(symbol: str, result: Float, at: Location) -> float:
    with suppress(ValueError):
        if match := re.match(rf"\s*({FLOAT})", symbol):
            return result.parse(match[1])
    raise InputError(f"{spell(symbol[:60])} is not {result.description}", at)


def matches(pattern: str, symbol: str, at: Location, is_constant: bool) -> bool | None:
    """An invalid pattern in a rule is an error. As in Soufflé, one that is data neither matches nor fails to."""
    if isinstance(compiled := compile_pattern(pattern), re.Pattern):
        return compiled.fullmatch(encode(symbol)) is not None
    problem = f"{spell(pattern[:60])} is not a regular expression: {compiled}"
    if is_constant:
        raise InputError(problem, at)
    warnings.warn(f"{at}: {problem}", stacklevel=1)
    return None
