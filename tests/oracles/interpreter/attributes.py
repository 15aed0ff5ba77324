"""The attributes that dfx gives only as text, and lists that mix constants with operands."""

import re
from functools import cache

from tests.oracles.interpreter.integers import wrap
from tests.oracles.interpreter.outcome import Trap, Unsupported

DYNAMIC = -(1 << 63)


class _Index(int):
    """Arithmetic as affine expressions have it: it wraps, divisors are positive, and `@` rounds up."""

    def __add__(self, other):
        return _Index(wrap(int(self) + other, 64))

    def __sub__(self, other):
        return _Index(wrap(int(self) - other, 64))

    def __mul__(self, other):
        return _Index(wrap(int(self) * other, 64))

    def __neg__(self):
        return _Index(0) - self

    def __floordiv__(self, other):
        if other <= 0:
            raise Trap("division by zero")
        return _Index(int(self) // other)

    def __mod__(self, other):
        return self - self // other * other

    def __matmul__(self, other):
        return self // other + (self % other != 0)


def affine(attribute, operands):
    """The results of an affine map, or for an integer set whether each constraint holds."""
    names, code = _compile(str(attribute))
    scope = {name: _Index(operand) for name, operand in zip(names, operands, strict=True)}
    return [int(result) for result in eval(code, {"_Index": _Index}, scope)]


def affine_arity(attribute):
    return len(_compile(str(attribute))[0])


@cache
def _compile(text):
    head, body = re.split("->|:", text)
    body = re.sub(r"\b\d+", r"_Index(\g<0>)", body.strip()[1:-2])
    body = body.replace("floordiv", "//").replace("ceildiv", "@").replace("mod", "%")
    return re.findall(r"\b[ds]\d+", head), compile(f"[{body}]", "<affine>", "eval")


def dense(attribute, count):
    """The `count` numbers of a `dense<...>`."""
    listed, _, type = str(attribute).partition(":")
    if "0x" in listed or not listed.startswith("dense<"):
        raise Unsupported(listed)
    words = re.findall(r"[-+.\w]+", listed[6:].replace("true", "-1").replace("false", "0"))
    numbers = [float(word) if re.search(r"f\d+>", type) else int(word) for word in words]
    return numbers * count if len(numbers) == 1 else numbers


def mixed(static, operands, dynamic=DYNAMIC):
    """`static`, with each `dynamic` entry taken from the iterator `operands`."""
    return [next(operands) if number == dynamic else number for number in static]
