"""Float ranges against numpy, on generated programs, and through loops and tensors."""

import math
import random

import numpy as np
import pytest

import dfx
from analyses.float_ranges import FloatRange
from analyses.relations import query

TYPES = {"f16": np.float16, "f32": np.float32, "f64": np.float64}
BINARY = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide}
BINARY |= {"minimumf": np.minimum, "maximumf": np.maximum, "minnumf": np.fmin, "maxnumf": np.fmax}
UNARY = {"arith.negf": np.negative, "math.absf": np.abs, "math.floor": np.floor, "math.roundeven": np.rint}
UNARY |= {"math.exp": np.exp, "math.sqrt": np.sqrt, "math.tanh": np.tanh, "math.sin": np.sin}


def generated(seed):
    """The text, and for each value what it is for each of the 16 settings of four flags."""
    pick = random.Random(seed)
    name = pick.choice(list(TYPES))
    kind, lines, values = TYPES[name], [], []
    limits = np.finfo(kind)
    numbers = [0, 1, -1, 3, 0.1, -2.5, 1000, limits.max, -limits.max, limits.tiny, limits.smallest_subnormal]
    numbers += [math.inf, -math.inf, math.nan][: seed % 4]
    for n in range(36):
        a, b = (pick.randrange(max(n, 1)) for _ in range(2))
        if n < 8:
            number = kind(pick.choice(numbers))
            text, value = f"arith.constant {int(number.view(f'u{number.nbytes}')):#x}", np.full(16, number)
        elif n < 12 or pick.random() < 0.15:
            text, value = (
                f"arith.select %p{n % 4}, %v{a}, %v{b}",
                np.where(np.arange(16) >> n % 4 & 1, values[a], values[b]),
            )
        elif pick.random() < 0.7:
            op = pick.choice(list(BINARY))
            text, value = f"arith.{op} %v{a}, %v{b}", BINARY[op](values[a], values[b])
        else:
            op = pick.choice(list(UNARY))
            text, value = f"{op} %v{a}", UNARY[op](values[a])
        lines.append(f"%v{n} = {text} : {name}")
        values.append(value)
    return "\n".join(["func.func @f(%p0: i1, %p1: i1, %p2: i1, %p3: i1) {", *lines, "return }"]), values


def test_every_run_is_within_the_bounds():
    bounded = 0
    for seed in range(60):
        with np.errstate(all="ignore"):
            text, values = generated(seed)
        facts = dfx.solve(program := dfx.parse(text))
        for op, numbers in zip(program.function("@f").walk()[1:], values, strict=False):
            low, high, may_be_nan, is_whole = facts[FloatRange, op.result]
            for number in map(float, numbers):
                assert may_be_nan if math.isnan(number) else low <= number <= high, (seed, op)
                assert not (is_whole and math.isfinite(number)) or number.is_integer(), (seed, op)
            bounded += bool(op.operands) and math.isfinite(high - low)
        assert seed % 10 or facts.validate(FloatRange)
    assert bounded > 600


T, MAP = "tensor<4xf32>", "affine_map<(i) -> (i)>"


def loop(step):
    return f"""%v = scf.for %i = %c0 to %n step %c1 iter_args(%x = %one) -> f32 {{
      %y = {step} : f32
      scf.yield %y : f32 }}"""


CASES = {
    "a byte": ("%v = arith.uitofp %byte : i8 to f32", "whole, [0.0, 255.0]"),
    "a signed byte": ("%v = arith.sitofp %byte : i8 to f32", "whole, [-128.0, 127.0]"),
    "a narrower type": ("%x = arith.constant 257.0 : f32\n%v = arith.truncf %x : f32 to bf16", "whole, [256.0, 258.0]"),
    "a sum": (loop("arith.addf %x, %one"), "whole, [1.0, inf]"),
    "a decay": (loop("arith.mulf %x, %half"), "[0.0, 1.0]"),
    "reassociation": ("%v = arith.addf %one, %half fastmath<reassoc> : f32", "anything"),
    "a clamp": ("%x = arith.maximumf %any, %half : f32\n%v = arith.minimumf %x, %one : f32", "[0.5, 1.0] or NaN"),
    "elements": ("%v = arith.constant dense<[1.0, -2.0, 8.0]> : tensor<3xf32>", "whole, [-2.0, 8.0]"),
    "a large splat": ("%v = arith.constant dense<0.5> : tensor<100000000xf32>", "[0.5, 0.5]"),
    "a map": (
        f"""%v = linalg.generic {{indexing_maps = [{MAP}, {MAP}], iterator_types = ["parallel"]}}
            ins(%ones : {T}) outs(%t : {T}) {{ ^bb0(%a: f32, %b: f32):
          %y = arith.addf %a, %half : f32
          linalg.yield %y : f32 }} -> {T}""",
        "[1.5, 1.5]",
    ),
    "a reduction": (
        f"""%start = tensor.from_elements %one : tensor<f32>
        %v = linalg.reduce {{ arith.addf }} ins(%ones : {T}) outs(%start : tensor<f32>) dimensions = [0]""",
        "whole, [1.0, inf]",
    ),
    "a write in place": (f"%v = flow.dispatch @e::@k(%ones) : ({T}) -> %ones", "anything"),
    "a shared output": (
        f"""%v = scf.forall (%i) in (1) shared_outs(%o = %ones) -> {T} {{
          scf.forall.in_parallel {{ tensor.parallel_insert_slice %t into %o[0] [4] [1] : {T} into {T} }} }}""",
        "anything",
    ),
}


def main(body):
    return dfx.parse(f"""func.func @f(%byte: i8, %n: index, %any: f32, %t: {T}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %one = arith.constant 1.0 : f32
      %half = arith.constant 0.5 : f32
      %ones = arith.constant dense<1.0> : {T}
      {body}
      return
    }}""")


@pytest.mark.parametrize("name", CASES)
def test_case(name):
    body, expected = CASES[name]
    facts = dfx.solve(program := main(body))
    assert str(facts[FloatRange, value := program.value("@f", "%v")]) == expected
    assert facts.why(FloatRange, value).steps[0].at is value.home
    assert facts.validate(FloatRange)


def test_relation():
    rules = "r(v) :- float_range(v, low, _, 0, _), to_float(low) < 0."
    assert [value.name for (value,) in query(main(CASES["a signed byte"][0]), rules)] == ["%v"]
