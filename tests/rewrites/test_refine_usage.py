"""Small programs in which lifetimes meet awkwardly. Their `LIFETIME` lines are model-labelled."""

import re
from pathlib import Path

import pytest

import dfx
from analyses.usage import ResourceUsage
from rewrites import refine_usage

PROGRAMS = Path(__file__).with_name("refine_usage_programs.mlir").read_text().split("// -----\n")


@pytest.mark.parametrize("text", PROGRAMS, ids=lambda text: text.split()[1])
def test_lifetimes_are_as_labelled_and_the_output_is_safe_and_final(text):
    program = dfx.parse(text)
    facts = dfx.solve(program, ResourceUsage)
    for function, name, negated, lifetime in re.findall(r"LIFETIME: (\S+) (\S+) (not )?(\w+)", text):
        assert (facts.state(ResourceUsage, program.value(function, name)).lifetime == lifetime) != bool(negated)

    refine_usage(program, facts)
    refined = program.text()
    assert "<*>" not in refined
    for op in program.ops("stream.async.fill", "stream.async.dispatch"):
        assert not any("staging" in operand.type.text for operand in op.operands)
        if (op.name == "stream.async.fill" or op.attribute("tied_operands") == (0,)) and op.function.symbol:
            assert "constant" not in op.result.type.text

    refine_usage(program)
    assert program.text() == refined
