"""Generated wrappers do the same once simplified, and the check would notice if a rule were missing."""

import pytest

import dfx
import rewrites._enzyme.simplify_wrappers as simplifying
from analyses.alias import Alias, alias
from dfx.interpreter import run
from rewrites import simplify_wrappers
from rewrites._enzyme.simplify_wrappers import _callees, _merges
from rewrites._obstacle import Obstacle
from tests.oracles.wrapper_programs import WrapperGenerator

SEEDS = range(150)


def check(seed):
    generator = WrapperGenerator(seed)
    program = dfx.parse(generator.program())
    inputs = [generator.arguments() for _ in range(2)]
    outcomes = [run(program, "@main", arguments) for arguments in inputs]
    public = {f.symbol: f.attribute("function_type") for f in program.functions() if not f.attribute("sym_visibility")}
    remarks = simplify_wrappers(program)
    for arguments, before in zip(inputs, outcomes, strict=True):
        assert before.trap is None
        assert run(program, "@main", arguments).agrees_with(before), f"seed {seed} differs"
    for name, type in public.items():
        assert program.function(f"@{name}").attribute("function_type") is type, f"seed {seed} differs"
    assert len({remark.op for remark in remarks}) == len(program.ops("enzymexla.xla_wrapper"))
    return " ".join(remark.message for remark in remarks if remark.applied)


def test_simplifying_keeps_what_programs_do():
    done = [check(seed) for seed in SEEDS]
    for words, share in {"drops": 0.3, "merges": 0.3, "in place": 0.1, "the copy": 0.3}.items():
        assert sum(words in each for each in done) > share * len(SEEDS), words


def with_first_results(self, facts, function, initialize=_callees.Callee.__init__):
    initialize(self, facts, function)
    self.results = [results[:1] for results in self.results]


def unless_called(facts, callee):
    return Obstacle("it is called") if facts.explorer.calls_to(callee.function) else None


WRONG = {
    "the same base will do": {
        (_merges, "_place"): lambda facts, buffer: (None, None),
        (_merges, "same_elements"): lambda facts, a, b: alias(facts, a, b).kind in (Alias.MUST, Alias.PARTIAL),
    },
    "the same bytes will do": {
        (_merges, "_place"): lambda facts, buffer: (None, None),
        (_merges, "same_elements"): lambda facts, a, b: alias(facts, a, b).kind is Alias.MUST,
    },
    "results need not agree": {(_merges, "_results"): lambda callee, slot, twins: ()},
    "writes may be reordered": {(_merges, "_may_overlap"): lambda facts, a, b: False},
    "writing old contents back does nothing": {(_merges, "_still_writes"): lambda callee, slot, group: True},
    "only the first return counts": {(_callees.Callee, "__init__"): with_first_results},
    "a public function may change": {(simplifying, "who_needs_signature"): unless_called},
}


@pytest.mark.parametrize("fault", WRONG)
def test_the_check_rejects_a_wrong_rewrite(fault, monkeypatch):
    for (owner, name), replacement in WRONG[fault].items():
        monkeypatch.setattr(owner, name, replacement)
    with pytest.raises(AssertionError, match=r"seed \d+ differs"):
        list(map(check, range(1500)))
