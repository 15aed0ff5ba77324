"""User-defined functors and aggregates."""

import itertools
import math
from collections.abc import Iterator

import pytest

from dfx import datalog
from dfx._errors import DfxError
from dfx.datalog import Branch


def words(text: str) -> Iterator[str]:
    yield from text.split()


def scaled(number: float, factor: int) -> float:
    return number * factor


def flip(pair):
    return pair and Branch("Some", (pair[::-1],))


def run(text, **functors):
    types = ".type Pair = [a: number, b: number] .type Maybe = Some {pair: Pair} "
    return datalog.Environment(functors=functors).parse(types + text, infer=True).run(max_work=50_000)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (".functor gcd(a: number, b: number): number r(@gcd(12, 18)).", [6]),
        ("r(@scaled(0.25, 6)).", [1.5]),
        ('r(@words("b a")). r("c") :- "x" = @words("x y"). r("d") :- "z" = @words("x y").', ["a", "b", "c"]),
        (".functor flip(Pair): Maybe stateful r(@flip([1, 2])).", [Branch("Some", ((2, 1),))]),
        (".functor gcd(number, number): number n(8). n(12). r(x) :- x = @@gcd n : 0, { n(n) }.", [4]),
        (".functor gcd(number, number): number r(x) :- x = @@gcd n : 5, { n = range(0, 0) }.", [5]),
    ],
)
def test_functor(text, values):
    assert run(text, gcd=math.gcd, scaled=scaled, words=words, flip=flip)["r"] == [(value,) for value in values]


def test_a_functor_waits_for_its_guards_and_shows_in_the_proof():
    results = run(".functor root(number): number n(-4). n(9). r(@root(n)) :- n(n), n > 0.", root=math.isqrt)
    assert [premise.text for premise in results.explain("r(3)").premises] == ["n(9)", "9 > 0", "3 = @root(9)"]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: 1 // x, r"1:\d+: error: in @f\(0\): ZeroDivisionError.*test_functors.py"),
        (lambda x: None, "expected a 32-bit number, found None"),
        (lambda x: 2**40, "expected a 32-bit number"),
        (lambda: 1, "takes 0 positional arguments"),
        (lambda x: (yield from itertools.count()), "more than 100 values"),
    ],
)
def test_a_faulty_function_is_blamed(function, message):
    with pytest.raises(DfxError, match=message):
        run(".functor f(number): number r(@f(0)).", f=function)["r"]


def test_a_function_needs_types():
    with pytest.raises(DfxError, match=r"declare it with \.functor, or annotate"):
        run("r(@flip(nil)).", flip=flip)


def test_a_function_that_changes_its_mind_has_no_proof():
    with pytest.raises(DfxError, match="must always give the same result"):
        run(".functor next(): number r(@next()).", next=itertools.count().__next__).explain("r(_)")
