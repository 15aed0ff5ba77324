"""`dfx compile --max-peak` and `dfx memory --budget-peak`. The budget is checked against real calls."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import dfx.device
import dfx.validation
from analyses.footprint import Amount
from dfx.cli import main
from dfx.device import _budget
from tests.device.models import DYNAMIC
from tests.oracles.budgets import budget_trial
from tests.oracles.execution import execute
from tests.oracles.tensor_programs import Call, Function
from tests.oracles.trials import LLVM_CPU, VMVX, by_dfx

peers = pytest.mark.peers
ATTENTION = str(Path(__file__).parents[2] / "examples" / "attention.mlir")


def attention_call():
    q, k, v = np.random.default_rng(0).standard_normal((3, 2, 512, 16), np.float32) / 2
    weights = np.tril(np.exp(q @ k.transpose(0, 2, 1)))
    return Call(
        Function("main", [], []), [q, k.transpose(0, 2, 1).copy(), v], [weights / weights.sum(2, keepdims=True) @ v]
    )


def test_a_real_call_keeps_the_budget_and_has_the_peak_that_memory_gives(tmp_path, capsys):
    module = tmp_path / "out.vmfb"
    assert main(["compile", ATTENTION, "-o", str(module), "--max-peak=300KiB", "--remarks", *LLVM_CPU]) == 0
    assert re.search(r"attention.mlir:\d+:\d+: remark: .* in \d+ chunks of \d+ along axis 1", capsys.readouterr().err)
    outcome = execute(module.read_bytes(), [attention_call()], "local-sync")
    assert outcome.fault is None
    assert 150 << 10 < outcome.peak <= 300 << 10
    assert main(["memory", ATTENTION, "--budget-peak=300KiB", "--json", *LLVM_CPU]) == 0
    (said,) = json.loads(capsys.readouterr().out)
    assert said["peak_bytes"] == outcome.peak
    assert all(each["in_use"] for each in said["live"] if each["bytes"] == 64 << 10)


def test_a_budget_out_of_reach_writes_nothing_and_says_what_blocks_it(tmp_path, capsys):
    (module := tmp_path / "out.vmfb").write_text("the old one")
    assert main(["compile", ATTENTION, "-o", str(module), "--max-peak=32KiB"]) == 1
    assert (module.read_text(), list(tmp_path.iterdir())) == ("the old one", [module])
    said = capsys.readouterr().err
    assert "@main does not fit in 32.0 KiB; the least peak found is 68." in said
    assert "64.0 KiB, 2x512x16xf32" in said
    assert "hands it to the caller" in said


def test_the_least_peak_of_a_refusal_can_be_given_back_as_the_budget(monkeypatch):
    """Chunks for a lower aim can make a higher peak, so not every peak that was seen is found again."""

    def attempt(_, aim):
        peak = {None: 1000, 0: 400, 200: 250}.get(aim, 380)
        footprint = SimpleNamespace(function="@main", peak=Amount(number=peak), live=())
        return _budget.Attempt(peak, [footprint])

    monkeypatch.setattr(_budget, "attempt", attempt)
    with pytest.raises(dfx.device.BudgetError) as raised:
        _budget.fit(200, None, "model")
    assert _budget.fit(raised.value.least, None, "model") <= raised.value.least < 1000


def test_a_peak_without_a_bound_cannot_be_promised():
    with pytest.raises(dfx.device.BudgetError, match="give its dimensions with --shape") as raised:
        by_dfx(DYNAMIC, VMVX, max_peak=1 << 30)
    assert raised.value.least is None


@pytest.mark.parametrize("budget", [-1, 1.5, "1MiB", True])
def test_a_budget_is_a_number_of_bytes(budget):
    with pytest.raises(ValueError, match="a number of bytes"):
        by_dfx(ATTENTION, max_peak=budget)


@peers
def test_validation_compares_with_whole_tensors(monkeypatch, tmp_path):
    options = {"flags": LLVM_CPU, "max_peak": 300 << 10, "validate": True}
    dfx.device.compile(ATTENTION, tmp_path / "right.vmfb", **options)
    monkeypatch.setattr("rewrites._tensor.chunk_tensors._loop._Chunk._shift_indices", lambda *_: None)
    with pytest.raises(dfx.validation.ValidationError):
        dfx.device.compile(ATTENTION, tmp_path / "wrong.vmfb", **options)
    assert [each.name for each in tmp_path.iterdir()] == ["right.vmfb"]


@peers
@pytest.mark.parametrize(("target", "first"), [("vmvx", 20), ("llvm-cpu", 10), ("vulkan", 45)])
def test_generated_programs_under_random_budgets(target, first):
    outcomes = {seed: budget_trial(seed, target) for seed in range(first, first + 10)}
    assert not {seed: fault for seed, (fault, _) in outcomes.items() if fault}
    assert sum(loops > 0 for _, loops in outcomes.values()) > 5


@peers
def test_minilm_runs_within_64_mib_and_gives_the_results_of_onnxruntime(tmp_path):
    import onnxruntime
    from huggingface_hub import hf_hub_download

    model, module = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), tmp_path / "minilm.vmfb"
    shapes = [f"--shape={index}=8x512" for index in range(3)]
    assert (
        main(["compile", model, "-o", str(module), "--max-peak=64MiB", *shapes, "--iree-llvmcpu-target-cpu=host"]) == 0
    )
    tokens = np.random.default_rng(0).integers(1000, 9000, (8, 512))
    inputs = [tokens, (np.arange(512) < np.arange(64, 513, 64)[:, None]).astype(np.int64), np.zeros_like(tokens)]
    session = onnxruntime.InferenceSession(model)
    expected = session.run(None, {each.name: array for each, array in zip(session.get_inputs(), inputs, strict=True)})
    outcome = execute(module.read_bytes(), [Call(Function("torch_jit", [], []), inputs, expected)], "local-sync")
    assert outcome.fault is None
    assert outcome.peak <= 64 << 20
