"""Compiled generated programs give what NumPy gives, on each driver and over several calls, arguments included."""

from functools import partial

import numpy as np
import pytest

import dfx.device
from tests.oracles.execution import execute, first_fault
from tests.oracles.tensor_programs import FREE_STATE, ONLY_IN_PLACE, Call, Function, TensorProgram
from tests.oracles.trials import LLVM_CPU, NOT_COMPILED, VMVX, by_dfx, trials
from tests.oracles.wide_programs import FEATURES, WIDE, WideProgram

peers = pytest.mark.peers


def faults(seeds, compile=by_dfx, target=None):
    return {seed: fault for seed, fault in trials(list(seeds), compile, target) if fault}


def faults_on_vulkan(seeds):
    """A program whose run lost the device or hung is run again, in a module of its own.

    With the initializers of several programs in one module, about 3 in 100 loads do that. docs/compile.md lists it.
    """
    found = faults(seeds, target="vulkan")
    for seed in [seed for seed, fault in found.items() if "DATA_LOSS" in fault or "does not end" in fault]:
        del found[seed]
        found |= faults([seed], target="vulkan")
    return found


def test_a_quick_sample():
    assert not faults([1, 2, 4, 5, 21, 135, 857, 100032])


ONCE_WRONG = {
    "two results share a buffer": 300013,
    "a buffer is freed before a check reads it": 300023,
    "a loop in an initializer does not compile": 300003,
    "a parameter is overwritten": 300020,
    "an asynchronous call blocks": 300027,
    "a constant is evaluated wrongly": 300038,
    "an import writes a shared buffer": 300541,
    "a result is wrong with the caller's transients": 300529,
    "a load in an initializer passes its store": 300389,
    "a list keeps a donated argument": 300786,
    "a list in a callee keeps one": 300697,
    "the copy of a result joins the region that it waits for": 300636,
}
"""A wide program for each kind of fault that they have found."""
WIDE_SAMPLE = [300000, 300001, 300030]


def test_the_quick_wide_programs_have_every_feature():
    programs = map(WideProgram, [*ONCE_WRONG.values(), *WIDE_SAMPLE])
    assert {feature for each in programs for feature in each.features} == FEATURES.keys()


def test_the_wide_programs_that_found_faults():
    assert not faults(ONCE_WRONG.values())


def test_a_quick_wide_sample():
    assert not faults(WIDE_SAMPLE)


def test_the_wide_program_whose_reduction_was_fused_wrongly():
    assert not faults([300491], target="llvm-cpu")


@peers
def test_the_wide_programs_that_found_faults_on_vulkan():
    assert not faults_on_vulkan([300516, 300725])


@peers
@pytest.mark.parametrize("target", ["vmvx", "llvm-cpu"])
def test_wide_programs_on_the_cpu(target):
    assert not faults(range(WIDE, WIDE + 64), target=target)


@peers
def test_wide_programs_on_vulkan():
    """Only those of 32-bit elements. The target emulates narrower ones, and IREE's code for that can be wrong."""
    seeds = [seed for seed in range(WIDE, WIDE + 48) if WideProgram(seed).elements == ["i32"]]
    assert not faults_on_vulkan(seeds)


@peers
@pytest.mark.parametrize("first", [*range(0, 160, 40), ONLY_IN_PLACE, FREE_STATE])
def test_many(first):
    assert not faults(range(first, first + 40))


@peers
def test_those_that_found_faults():
    assert not faults(
        [347, 367, 852, 878, 904, 911, 936, 957, 1067, 1076, 1169, 1175, 1505, 100015, 100061, 100237, 100389, 200222]
    )


@peers
@pytest.mark.parametrize(
    ("seeds", "options"), [(range(160, 184), {"plan_memory": False}), (range(184, 200), {"flags": LLVM_CPU})], ids=str
)
def test_other_ways_to_compile(seeds, options):
    assert not faults(seeds, partial(by_dfx, **options))


@peers
def test_no_real_call_needs_more_than_the_predicted_peak_and_most_need_just_that():
    programs = [TensorProgram(seed) for seed in range(1, 9)]
    text = "\n".join(each.text for each in programs)
    module, report = by_dfx(text), dfx.device.memory(text, compiler="dfx", flags=VMVX)
    pairs = [
        (execute(module, each.calls()[:1], "local-sync").peak, report[each.public[0].name].peak_bytes)
        for each in programs
        if not (each.is_dynamic or each.globals)
    ]
    assert all(real <= said for real, said in pairs)
    assert sum(real == said for real, said in pairs) > len(pairs) / 2


def donate_all(facts, plan, _):
    for op in facts.explorer.ops("stream.tensor.import"):
        plan.set_attribute(op, "consume", facts.program.attribute("unit"))


MERGER = "rewrites._stream.coalesce_copies._Merger"
VARIANTS = {
    "drop-copies": ({"rewrites._stream.drop_copies.plan_donations": donate_all}, [4]),
    "separate-reads": ({"analyses.kernels.Kernel.racing_reads": lambda *_: []}, [135]),
    "reuse-buffers": ({"rewrites._stream.reuse_buffers._write_over": lambda plan, old, *_, **__: old}, [4]),
    "place-copies": ({"analyses.storage._overwrites.sharers": lambda *_: frozenset()}, [2]),
    "coalesce-copies": ({f"{MERGER}._agree_after": lambda *_: True, f"{MERGER}._can_hold": lambda *_: True}, [5]),
    "pack-scratch": (
        {
            "rewrites._stream.first_fit._lowest_offset": lambda *_: 0,
            "rewrites._stream.pack_scratch.first_clash": lambda *_: None,
        },
        [10],
    ),
    "form-waves": ({"analyses.commands.CommandRegion.waves": lambda region, **_: [region.commands[::-1]]}, [2]),
    "free-buffers": ({"rewrites._stream.free_buffers.holders": lambda *_: []}, [1, 2, 4, 5]),
}
"""For each step, what makes it wrong, and programs that show it. The last makes a race, so it gets several."""


@peers
@pytest.mark.parametrize("step", VARIANTS)
def test_a_wrong_variant_is_rejected(step, monkeypatch):
    patches, seeds = VARIANTS[step]
    for name, variant in patches.items():
        monkeypatch.setattr(name, variant)
    assert any(not fault.startswith(NOT_COMPILED) for fault in faults(seeds).values())


T = "tensor<262144xi32>"
READ_THEN_OVERWRITE = f"""func.func @main(%x: {T} {{iree.abi.output = 0 : index}}) -> ({T}, {T}) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c50 = arith.constant 50 : index
  %zeros = arith.constant dense<0> : {T}
  %sum = scf.for %i = %c0 to %c50 step %c1 iter_args(%old = %zeros) -> {T} {{
    %new = arith.addi %old, %x : {T}
    scf.yield %new : {T}
  }}
  %twice = arith.addi %x, %x : {T}
  return %twice, %sum : {T}, {T}
}}"""
"""The generated programs are too quick to show a race. Here the last write is ready long before the reads are done."""


@peers
def test_a_wrong_variant_of_order_overwrites_is_rejected(monkeypatch):
    x = np.arange(262144, dtype=np.int32)
    calls = [Call(Function("main", [], [], frozenset([0])), [x], [2 * x, 50 * x])] * 3
    assert first_fault(by_dfx(READ_THEN_OVERWRITE), calls) is None
    monkeypatch.setattr("rewrites._stream.order_overwrites.races", lambda _: ())
    assert first_fault(by_dfx(READ_THEN_OVERWRITE), calls).startswith("on local-task, result 1")
