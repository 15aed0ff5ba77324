"""The split compile against an uninterrupted one."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import dfx
from dfx.cli import main
from dfx.pipeline import CompileError, compile_model, lower
from dfx.pipeline._compile import finish
from dfx.pipeline._driver import new_job
from dfx.pipeline._front_end import FrontEnd
from dfx.pipeline._stages import iree_stages
from dfx.toolchain._flags import Flags
from dfx.toolchain._passes import lowering
from dfx.toolchain._tools import tool_path
from tests.pipeline.models import execute, iree_compile, iree_opt

pytestmark = pytest.mark.usefixtures("folder")

ENCODED = """
util.global private @weight = #flow.parameter.named<"model"::"weight"> : tensor<64xf32>
util.global private @squared : tensor<64xf32>
util.initializer {
  %weight = util.global.load @weight : tensor<64xf32>
  %squared = arith.mulf %weight, %weight : tensor<64xf32>
  util.global.store %squared, @squared : tensor<64xf32>
  util.return
}
func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %squared = util.global.load @squared : tensor<64xf32>
  %y = arith.addf %x, %squared : tensor<64xf32>
  return %y : tensor<64xf32>
}
"""


def in_irees_stages(output, flags=()):
    """Compile model.mlir by the table of IREE's own stages, which `dfx memory` and `dfx lower` are slices of."""
    with new_job(name="model.mlir", flags=Flags(flags)) as job:
        module = FrontEnd(job, "model.mlir").by_iree.module
        finish(module, iree_stages(job.flags), Path(output))


def scheduled_by_iree(*flags):
    assert iree_compile("model.mlir", "--compile-to=stream", "-o", "theirs.mlir", *flags).returncode == 0
    return iree_opt("theirs.mlir")


def scheduled_by_dfx(*flags):
    in_irees_stages("ours.mlir", ["--compile-to=stream", *flags])
    return iree_opt("ours.mlir")


def passes_run(log):
    """For each op, the passes that ran on it or on a module, with their options. Sibling ops may go in any order."""
    runs = re.findall(r"IR Dump Before (.*) \(('.*' operation.*)\) //-", log)
    runs = [(name, op) for name, op in runs if not re.search("iree-op-pipeline-adaptor", name)]
    return {own: [name for name, op in runs if op == own or "builtin.module" in op] for _, own in runs}


def test_the_installed_iree_runs_the_same_passes(capsys):
    flags = ["--mlir-print-ir-before-all", "--mlir-print-ir-module-scope", "--mlir-print-skip-regions"]
    flags += ["--mlir-disable-threading", "--compile-to=stream"]
    theirs = iree_compile("model.mlir", *flags).stderr.decode()
    in_irees_stages("out.mlir", flags)
    assert theirs.count("iree-stream-refine-usage") == 1
    assert len(passes_run(theirs)["'util.func' operation: @main"]) > 100
    assert passes_run(capsys.readouterr().err) == passes_run(theirs)


def test_a_guarded_model_is_lowered_by_irees_passes_but_one():
    dump = ["--mlir-print-ir-before-all", "--mlir-print-ir-module-scope", "--mlir-print-skip-regions"]
    iree_compile("model.mlir", "--compile-to=flow", "-o", "flow.mlir")

    def run(*, ipo):
        pipeline = f"--pass-pipeline=builtin.module({','.join(lowering(Flags([]), ipo=ipo))})"
        command = [tool_path("iree-opt"), "flow.mlir", pipeline, *dump, "--mlir-disable-threading"]
        runs = passes_run(subprocess.run(command, capture_output=True, text=True, check=True).stderr)
        return [name for name in runs["'util.func' operation: @main"] if not name.startswith("FixedPoint")]

    theirs, ours = run(ipo=True), run(ipo=False)
    assert len(theirs) > len(ours) > 20
    assert ours == [name for name in theirs if not name.startswith("IPO")]


def test_lower_writes_what_irees_pass_is_given(folder):
    dump = ["--mlir-print-ir-before=iree-stream-refine-usage", "--mlir-print-ir-tree-dir=dump"]
    iree_compile("model.mlir", "--compile-to=stream", *dump)
    (given,) = (folder / "dump").rglob("*.mlir")
    lower("model.mlir", "lowered.mlir")
    assert iree_opt("lowered.mlir") == iree_opt(given)


def test_the_module_equals_irees(folder):
    in_irees_stages("ours.vmfb")
    assert (folder / "ours.vmfb").read_bytes() == iree_compile("model.mlir").stdout


@pytest.mark.parametrize(
    "flags",
    [
        "--iree-scheduling-initialization-mode async",
        "--iree-scheduling-optimize-bindings=false",
        "--iree-execution-model=async-external",
        "-iree-stream-resource-min-offset-alignment 256",
    ],
)
def test_a_flag_has_the_effect_that_it_has_in_iree(flags):
    assert scheduled_by_dfx(*flags.split()) == scheduled_by_iree(*flags.split()) != scheduled_by_iree()


@pytest.mark.peers
@pytest.mark.parametrize(
    "flags",
    [
        "--iree-opt-level=O2",
        "--iree-opt-level=O3 --iree-opt-data-tiling",
        "--iree-execution-model=inline-dynamic",
        "--iree-execution-model=async-external",
        "--iree-scheduling-initialization-mode=async --iree-scheduling-optimize-bindings=0",
        "--iree-stream-partitioning-favor=debug --iree-stream-resource-index-bits=32",
        "--iree-stream-resource-memory-model=discrete --iree-stream-emulate-memset",
        "--iree-stream-annotate-input-affinities",
        "--iree-input-demote-f32-to-f16",
        "--iree-flow-trace-dispatch-tensors",
        "--iree-flow-export-benchmark-funcs",
        "--iree-hal-memoization=false --iree-vm-bytecode-module-strip-source-map",
        "--iree-vm-target-index-bits=32 --verify=false",
        "--output-format=vm-c",
        "--output-format=vm-asm",
        "--compile-to=hal",
    ],
)
def test_the_whole_output_equals_irees(flags, folder):
    theirs = iree_compile("model.mlir", *flags.split())
    assert theirs.returncode == 0
    in_irees_stages("ours", flags.split())
    assert (folder / "ours").read_bytes() == theirs.stdout
    assert main(["compile", "model.mlir", "-o", "planned", *flags.split()]) == 0


def test_statistics_are_irees(folder):
    flags = ["--iree-scheduling-dump-statistics-format=csv", "--iree-scheduling-dump-statistics-file"]
    scheduled_by_iree(*flags, "theirs.csv")
    scheduled_by_dfx(*flags, "our (own), file.csv")
    assert (folder / "our (own), file.csv").read_text() == (folder / "theirs.csv").read_text() != ""


def test_the_parameter_encoder_is_irees(folder):
    (folder / "model.mlir").write_text(ENCODED)
    flags = ["--iree-parameter-encoder-output-scope=packed", "--iree-parameter-encoder-output-file"]
    assert scheduled_by_dfx(*flags, "our_encoder.mlir") == scheduled_by_iree(*flags, "their_encoder.mlir")
    assert iree_opt("our_encoder.mlir") == iree_opt("their_encoder.mlir")


@pytest.mark.parametrize("phase", ["abi", "flow"])
def test_a_compile_can_be_resumed(phase, folder):
    whole = scheduled_by_iree()
    (folder / "model.mlir").write_bytes(iree_compile("model.mlir", f"--compile-to={phase}").stdout)
    assert scheduled_by_dfx(f"--compile-from={phase}") == whole


def test_a_model_that_iree_cannot_compile_runs(folder):
    model = Path(__file__).with_name("calls_shared.mlir")
    assert iree_compile(model).returncode != 0
    assert main(["compile", str(model), "-o", "out.vmfb"]) == 0
    x, w = np.random.default_rng(0).uniform(-0.5, 0.5, (2, 8, 8)).astype(np.float32)

    def residual(x):
        return (np.tanh(x @ w) + x) ** 2 - x

    np.testing.assert_allclose(execute(folder / "out.vmfb", x, w), np.tanh(residual(residual(x)) @ w), atol=1e-4)


def test_irees_own_refinement_does_not_run(folder):
    with pytest.raises(CompileError, match="illegal for this phase of lowering"):
        compile_model("model.mlir", "out.vmfb", lambda program: None)
    assert not (folder / "out.vmfb").exists()


@pytest.mark.parametrize("name", ["lowered.mlir", "lowered.mlirbc"])
def test_a_lowered_jax_export_cites_python_lines(name, folder):
    examples = Path(__file__).parents[2] / "examples"
    lower(examples / "layer_skip.mlir", name)
    assert (folder / name).read_bytes().startswith(b"ML\xefR") == name.endswith("bc")
    script = (examples / "layer_skip.py").read_text().splitlines()
    sources = [op.source for op in dfx.load(name).ops("stream.async.dispatch") if op.parent.name == "scf.if"]
    assert [(file, script[line - 1].strip()) for file, line, _ in sources] == 3 * [
        ("layer_skip.py", "return x + jnp.tanh(x @ weights)")
    ]
