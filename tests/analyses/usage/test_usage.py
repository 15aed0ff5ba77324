from pathlib import Path

import pytest

import dfx
from analyses.usage import Lifetime, ResourceUsage, StorageGroups, Usage
from benchmarks import shapes
from dfx.ir import EditError, StaleError
from dfx.solver import BudgetWarning
from rewrites import refine_usage

CASES = Path(__file__).parents[2] / "cases" / "refine-usage"


@pytest.mark.parametrize(
    ("usage", "text"),
    [
        (Usage.EXTERNAL | Usage.MUTATED | Usage.DISPATCH_READ, "external|mutable|dispatch_read"),
        (Usage(0), "internal|immutable"),
        (Usage.INDIRECT | Usage.GLOBAL_STORAGE, "indirect|internal|immutable|global_storage"),
    ],
)
def test_text_form(usage, text):
    assert str(usage) == f"{usage}" == text


@pytest.mark.parametrize(
    ("usage", "valid"),
    [
        (Usage.STAGING_READ | Usage.DISPATCH_WRITE, False),
        (Usage.CONSTANT | Usage.MUTATED, False),
        (Usage.CONSTANT | Usage.DISPATCH_WRITE, True),
        (Usage.STAGING_WRITE | Usage.MUTATED, True),
    ],
)
def test_invalid_states(usage, valid):
    assert ResourceUsage.lattice.is_valid(usage) is valid


def test_a_declared_lifetime_fixes_what_is_known():
    program = dfx.load(CASES / "staging-readback.mlir")
    facts = dfx.solve(program, ResourceUsage)
    host, device = (facts.state(ResourceUsage, program.value("@readback", name)) for name in ("%host", "%device"))
    assert host.answer == Usage.TRANSFER_WRITE | Usage.STAGING_READ
    assert not host.known_usage & (Usage.DISPATCH_READ | Usage.EXTERNAL)
    assert len(device.known_usage) == 13


def test_a_value_that_is_no_resource_says_so():
    program = dfx.load(CASES / "staging-readback.mlir")
    with pytest.raises(dfx.InputError, match=r":\d+:\d+: error: %len is not a stream resource: its type is index"):
        dfx.solve(program)[ResourceUsage, program.value("@readback", "%len")]


@pytest.mark.parametrize("shape", ["tied", "selects", "clones", "calls", "loops", "cfg", "nest"])
def test_being_external_reaches_the_start_of_a_long_chain(shape):
    program = dfx.parse(shapes.generate(shape, 1000))
    facts = dfx.solve(program)
    start = program.value("@main", "%v0")
    assert facts.state(ResourceUsage, start).lifetime is Lifetime.EXTERNAL
    assert facts.why(ResourceUsage, start).steps[-1].at.name == "stream.tensor.export"
    refine_usage(program, facts)
    assert "<*>" not in program.text()


def test_a_long_chain_of_globals_is_variable():
    program = dfx.parse(shapes.generate("globals", 1000))
    assert dfx.solve(program).state(ResourceUsage, program.value("@main", "%v0")).lifetime is Lifetime.VARIABLE


def test_a_tied_chain_is_one_group_and_why_walks_through_it():
    program = dfx.parse(shapes.generate("tied", 3), "t.mlir")
    facts = dfx.solve(program)
    value = program.value("@main", "%v1")
    assert [member.name for member in facts.shared(StorageGroups).group_of(value).members] == [
        "%v0",
        "%v1",
        "%v2",
        "%v3",
    ]
    lines = {each.name: each.location.line for each in program.values()}
    assert facts.why(ResourceUsage, value).lines() == [
        "%v1 is external: decided by the bit external "
        "(usage: external|mutable|transfer_write|dispatch_read|dispatch_write)",
        f"  %v1 is tied to %v2: stream.async.dispatch at t.mlir:{lines['%v2']}:7",
        f"  %v2 is tied to %v3: stream.async.dispatch at t.mlir:{lines['%v3']}:7",
        f"  %v3 is cast to %out: stream.async.cast at t.mlir:{lines['%out']}:8",
        f"  %out is exported: stream.tensor.export at t.mlir:{lines['%view']}:9",
    ]


@pytest.mark.parametrize(
    ("case", "function", "value", "headline", "last"),
    [
        ("scratch-stays-transient", "@two_stages", "%mid", "transient: no bit asks for more", "%mid is defined"),
        ("scratch-stays-transient", "@two_stages", "%out", "external: decided", "is shared with a public symbol"),
        ("constant-mutated-in-place", "@patched", "%marked", "so it cannot be constant", "%data gets mutable"),
        ("mutable-global", "@advance", "%new", "decided by the bit global_read", "is loaded from a global"),
        ("immutable-global", "@evaluate", "%any", "decided by the bit constant", "is loaded from a global"),
        ("staging-readback", "@readback", "%host", "decided by the bit staging_read", "gets staging_read"),
    ],
)
def test_why_names_the_deciding_bit(case, function, value, headline, last):
    program = dfx.load(CASES / f"{case}.mlir")
    why = dfx.solve(program).why(ResourceUsage, program.value(function, value))
    assert headline in why.headline
    assert last in why.steps[-1].text


def test_a_budget_leaves_no_lifetime_and_the_rewrite_refuses():
    program = dfx.parse(shapes.generate("clones", 20))
    before = program.text()
    with pytest.warns(BudgetWarning):
        facts = dfx.solve(program, ResourceUsage, budget=10)
    assert facts.state(ResourceUsage, program.value("@main", "%v0")).lifetime is None
    with pytest.raises(EditError, match="has no lifetime, because the budget ran out"):
        refine_usage(program, facts)
    assert program.text() == before


def test_facts_are_stale_after_the_rewrite():
    program = dfx.load(CASES / "constant-returned.mlir")
    facts = dfx.solve(program, ResourceUsage)
    data = program.value("@defaults", "%data")
    refine_usage(program, facts)
    with pytest.raises(StaleError):
        facts[ResourceUsage, data]
    with pytest.raises(StaleError):
        refine_usage(program, facts)
    assert Usage.EXTERNAL in dfx.solve(program)[ResourceUsage, program.value("@defaults", "%data")]
