import enum
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analyses.usage import ResourceUsage
from dfx.solver import (
    ANYTHING,
    BitInteger,
    Boolean,
    DecreasingInteger,
    Dual,
    Element,
    Flat,
    IncreasingInteger,
    Lattice,
    Map,
    PotentialValues,
    Product,
    SetOf,
    check_laws,
)

SETS, COUNTS = SetOf(int), Map(int, DecreasingInteger())
# Some are large enough to be tries, and some hold everything but a few.
sets = st.builds(
    lambda start, count, changed, finite: (
        (SETS.best | range(start, start + count) | changed) if finite else SETS.worst - changed
    ),
    st.integers(0, 9),
    st.sampled_from([0, 3, 40, 200]),
    st.frozensets(st.integers(0, 250), max_size=4),
    st.booleans(),
)
counts = st.builds(
    lambda base, count, changes: base | dict.fromkeys(range(count), 1) | changes,
    st.sampled_from([COUNTS.best, COUNTS.worst]),
    st.sampled_from([0, 3, 70]),
    st.dictionaries(st.integers(0, 80), st.integers(0, 3), max_size=3),
)
constants = st.sampled_from([0.0, -0.0, 1.5, "a"])

LATTICES = {
    "set": (SETS, sets),
    "dual set": (Dual(SETS), sets),
    "dual number": (Dual(DecreasingInteger()), st.integers(0, 50)),
    "flat": (Flat(), constants),
    "map": (COUNTS, counts),
    "product": (Product(Flat(), SETS, DecreasingInteger()), st.tuples(constants, sets, st.integers(0, 9))),
    "boolean": (Boolean(), st.booleans()),
    "boolean, best false": (Boolean(best=False), st.booleans()),
    "bits": (BitInteger(4), st.integers(0, 15)),
    "bits, lost": (BitInteger(4, start_full=True), st.integers(0, 15)),
    "increasing": (IncreasingInteger(), st.integers(0, 50)),
    "increasing, bounded": (IncreasingInteger(best=9, worst=2), st.integers(2, 9)),
    "decreasing": (DecreasingInteger(), st.integers(0, 50)),
    "potential values": (PotentialValues(3), st.frozensets(st.integers(0, 5), max_size=3)),
    "usage": (ResourceUsage.lattice, st.integers(0, 8191)),
}
each_lattice = pytest.mark.parametrize(("lattice", "values"), LATTICES.values(), ids=LATTICES)


def new_state(lattice):
    return type("Alone", (Element,), {"lattice": lattice})(None, None)


@each_lattice
@settings(max_examples=25)
@given(data=st.data())
def test_laws(lattice, values, data):
    check_laws(lattice, data.draw(st.lists(values, min_size=3, max_size=3)))


@each_lattice
@settings(max_examples=25)
@given(data=st.data())
def test_assumed_never_passes_known_and_both_fixpoints_meet_it(lattice, values, data):
    for finish in (Element.indicate_optimistic_fixpoint, Element.indicate_pessimistic_fixpoint):
        state = new_state(lattice)
        state.know(data.draw(values))
        state.join(data.draw(values))
        assert lattice.covers(state.known, state.assumed)
        expected = state.assumed if finish is Element.indicate_optimistic_fixpoint else state.known
        finish(state)
        state.join(lattice.worst)
        assert state.is_at_fixpoint
        assert state.assumed == expected


def test_the_check_names_a_broken_law():
    class Sum(Lattice):
        best, worst = 0, math.inf

        def join(self, a, b):
            return a + b

    with pytest.raises(AssertionError, match=r"Sum breaks the law 'join\(a, a\) == a' for a=1"):
        check_laws(Sum(), [1])


def test_a_set_past_its_limit_is_anything_and_invalid():
    state = new_state(PotentialValues(2))
    state.join({1, 2})
    assert (str(state), state.is_valid) == ("{1, 2}", True)
    state.join({3})
    assert (state.assumed, state.is_valid) == (ANYTHING, False)
    assert 99 in state.assumed


def test_flags_are_plain_inside_and_named_outside():
    colour = enum.IntFlag("Colour", "RED GREEN")
    state = new_state(BitInteger(colour))
    state.join(colour.GREEN)
    assert type(state.assumed) is int
    assert state.lattice.export(state.assumed) is colour.GREEN
    assert str(state) == "green"


@settings(max_examples=100)
@given(sets, sets)
def test_a_persistent_set_acts_as_a_set(a, b):
    def members(values):
        return {number for number in range(-1, 260) if number in values}

    for found, expected in (
        (a | b, members(a) | members(b)),
        (a & b, members(a) & members(b)),
        (a - b, members(a) - members(b)),
    ):
        assert members(found) == expected
    assert members(a ^ b) == members(a) ^ members(b)
    assert (a == b, a <= b) == (members(a) == members(b), members(a) <= members(b))
    if a.is_finite:
        assert (a, len(a), hash(a), bool(a)) == (members(a), len(members(a)), hash(frozenset(a)), bool(members(a)))


def test_a_constant_is_not_lost_to_the_odd_equality_of_floats():
    flat, nan = Flat(float), math.nan
    assert flat.join(0.0, -0.0) is ANYTHING
    assert flat.join(nan, float("nan")) is nan
