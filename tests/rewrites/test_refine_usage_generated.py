import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dfx
from analyses.usage import ResourceUsage, ResourceUsageFavoringTransients, is_resource
from dfx.dialects import FlowKind
from rewrites import refine_usage
from tests.oracles.iree_passes import run_passes
from tests.oracles.stateful_programs import StatefulProgram
from tests.oracles.stream_interpreter import observe
from tests.oracles.stream_programs import StreamProgram

ELISION = "canonicalize,iree-stream-elide-async-copies,canonicalize,cse"


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.booleans())
def test_bits_equal_the_oracle_and_the_output_is_safe(seed, favor_transients):
    generated = StreamProgram(seed)
    kind = ResourceUsageFavoringTransients if favor_transients else ResourceUsage
    program = dfx.parse(generated.text)
    facts = dfx.solve(program, kind)
    values = list(filter(is_resource, program.values()))
    assert {value.name: set(facts[kind, value].labels) for value in values} == generated.usage(
        favor_transients=favor_transients
    )
    reported = {value.name: facts.state(kind, value).lifetime.type_text for value in values}

    refine_usage(program, facts, favor_transients=favor_transients)
    written = {value.name: value.type.text for value in filter(is_resource, program.values())}
    assert all(written[name] == reported[name] for name in written.keys() & reported.keys())
    text = program.text()
    assert "<*>" not in text
    assert "stream.async.cast" not in text
    refined = dfx.solve(dfx.parse(text)).explorer
    writes = [flow for flow in refined.flows if flow.kind is FlowKind.TIE and "barrier" not in flow.op.name]
    assert not [flow for flow in writes if "constant" in flow.source.type.text]
    for dispatch in refined.ops("stream.async.dispatch"):
        assert not any("staging" in value.type.text for value in (*dispatch.operands, *dispatch.results))


@settings(max_examples=15)
@given(st.integers(0, 2**32))
def test_every_bit_has_a_connected_chain_that_ends_where_it_was_set(seed):
    generated = StreamProgram(seed)
    generated.usage()
    program = dfx.parse(generated.text)
    facts = dfx.solve(program)
    for value in filter(is_resource, program.values()):
        for bit in facts[ResourceUsage, value]:
            *hops, last = steps = facts.why(ResourceUsage, value, bit).steps
            assert steps[0].position is value
            for hop, following in zip(hops, steps[1:], strict=True):
                assert {str(hop.position), str(following.position)} <= set(hop.text.split()) or "@" in hop.text
            touched = [each.name for each in (*last.at.operands, *last.at.results)]
            assert any(bit.labels[0] in generated.bits[name] for name in touched)


def wrong_after_elision(seed):
    """Whether IREE's passes break a refined program: as generated, or as their first run leaves it if that is right."""
    generated = StatefulProgram(seed)
    meaning = observe(dfx.parse(generated.text), generated.calls, values=True)
    for text in (generated.text, run_passes(generated.text, ELISION)):
        program = dfx.parse(text)
        if observe(program, generated.calls) == observe(program, generated.calls, values=True) == meaning:
            refine_usage(program)
            if observe(dfx.parse(run_passes(program.text(), ELISION)), generated.calls) != meaning:
                return True
        else:
            assert text is not generated.text
    return False


@pytest.mark.parametrize("seeds", [range(60), pytest.param(range(60, 600), marks=pytest.mark.peers)], ids=str)
def test_the_passes_that_follow_keep_results_arguments_and_globals(seeds):
    assert not list(filter(wrong_after_elision, seeds))


def test_the_same_programs_go_wrong_if_no_copy_is_protected(monkeypatch):
    monkeypatch.setattr("rewrites._stream.endangered_copies.endangered_copies", lambda *_: [])
    assert any(map(wrong_after_elision, range(60)))
