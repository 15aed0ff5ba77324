"""Weights stay out of the files between the steps, and must come back whole."""

import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest

import dfx.device
from dfx.pipeline import CompileError, compile_model
from dfx.pipeline._driver import Module
from dfx.toolchain._tools import tool_path
from rewrites import refine_usage
from tests.oracles.trials import VMVX
from tests.pipeline.models import LOCAL_CPU, execute

SIZE = 2048
TYPE = f"tensor<{SIZE}xi32>"
A, B, C = (np.random.default_rng(seed).integers(0, 99, SIZE, np.int32) for seed in range(3))
SMALL = np.arange(4, dtype=np.int32)
# IREE packs the three large ones into one composite, and puts the small one into a kernel.
MODEL = f"""
func.func @main(%x: {TYPE}) -> {TYPE} {{
  %a = arith.constant dense_resource<w> : {TYPE}
  %b = arith.constant dense_resource<w_1> : {TYPE}
  %c = arith.constant dense<"0x{C.tobytes().hex()}"> : {TYPE}
  %small = arith.constant dense_resource<dfx.weight0> : tensor<4xi32>
  %sum = arith.addi %x, %a : {TYPE}
  %product = arith.muli %sum, %b : {TYPE}
  %y = arith.subi %product, %c : {TYPE}
  %head = tensor.extract_slice %x[0] [4] [1] : {TYPE} to tensor<4xi32>
  %new = arith.addi %head, %small : tensor<4xi32>
  %z = tensor.insert_slice %new into %y[0] [4] [1] : tensor<4xi32> into {TYPE}
  return %z : {TYPE}
}}
{{-# dialect_resources: {{builtin: {{
  w: "0x04000000{A.tobytes().hex()}",
  w_1: "0x40000000{B.tobytes().hex()}",
  dfx.weight0: "0x04000000{SMALL.tobytes().hex()}"
}}}} #-}}
"""


def with_refinement(model, output, flags):
    compile_model(model, output, refine_usage, flags=flags)


@pytest.mark.parametrize("compile", [dfx.device.compile, with_refinement])
def test_resources_and_constants_keep_their_data(folder, compile):
    (folder / "model.mlir").write_text(MODEL)
    compile("model.mlir", "model.vmfb", flags=VMVX)
    x = np.arange(SIZE, dtype=np.int32)
    right = np.concatenate([x[:4] + SMALL, ((x + A) * B - C)[4:]])
    assert np.array_equal(execute(folder / "model.vmfb", x), right)


def test_stream_ir_that_the_user_gets_has_the_weights(folder):
    dfx.device.compile(MODEL, "stream.mlir", flags=[*VMVX, "--compile-to=stream"])
    text = (folder / "stream.mlir").read_text()
    assert all(each.tobytes().hex().upper() in text for each in (A, B, C, SMALL))


def test_dropped_weights_still_count(folder):
    assert dfx.device.memory(MODEL, flags=VMVX)["@main"].weight_size.number == 3 * 4 * SIZE


def test_a_small_model_with_aligned_data(folder):
    model = f"""func.func @main(%x: tensor<4xi32>) -> tensor<4xi32> {{
      %a = arith.constant dense_resource<a> : tensor<4xi32>
      %y = arith.addi %x, %a : tensor<4xi32>
      return %y : tensor<4xi32>
    }}
    {{-# dialect_resources: {{builtin: {{a: "0x00020000{SMALL.tobytes().hex()}"}}}} #-}}"""
    dfx.device.compile(model, "model.vmfb", flags=VMVX)
    assert np.array_equal(execute(folder / "model.vmfb", SMALL), 2 * SMALL)


def random_bytes(count, below=256):
    return np.random.default_rng(count).integers(0, below, count, np.uint8).tobytes()


def hexadecimal(count, below=256):
    return f'dense<"0x{random_bytes(count, below).hex()}">'


BLOB = f"0x10000000{random_bytes(5000).hex()}"
WAYS = {
    "hexadecimal": (hexadecimal(4 * 1025), "tensor<25x41xf32>"),
    "listed": (f"dense<{list(range(1500))}>", "tensor<1500xi32>"),
    "small": ("dense<[1.5, -0.0, 0x7FC00001]>", "tensor<3xf32>"),
    "splat": ("dense<7>", "tensor<5000xi16>"),
    "resource": ("dense_resource<blob>", "tensor<1250xf32>"),
    "same resource": ("dense_resource<blob>", "tensor<2500xi16>"),
    "quoted resource": ('dense_resource<"a b">', "tensor<3xi8>"),
    "bytes": (hexadecimal(4099), "tensor<4099xi8>"),
    "half": (hexadecimal(2 * 2051), "tensor<2051xf16>"),
    "bfloat": (hexadecimal(2 * 2053), "tensor<2053xbf16>"),
    "long": (hexadecimal(8 * 600), "tensor<600xi64>"),
    "8-bit float": (hexadecimal(4101), "tensor<4101xf8E4M3FN>"),
    "complex": (hexadecimal(8 * 601), "tensor<601xcomplex<f32>>"),
    "booleans": (f"dense<{[bool(each) for each in random_bytes(4200, 2)]}>".lower(), "tensor<4200xi1>"),
}
NIBBLES = (f"dense<{list(random_bytes(4400, 8))}>", "tensor<4400xi4>")


def returning(constants):
    """A model whose results are these constants."""
    types = ", ".join(type for _, type in constants)
    lines = [f"%{index} = arith.constant {value} : {type}" for index, (value, type) in enumerate(constants)]
    results = ", ".join(f"%{index}" for index in range(len(constants)))
    return f"""func.func @main() -> ({types}) {{
      {" ".join(lines)}
      return {results} : {types}
    }}
    {{-# dialect_resources: {{builtin: {{blob: "{BLOB}", "a b": "0x01000000616263"}}}} #-}}"""


def packed_weights(module):
    """The constants that a compiled module loads, in the order in which it stores them."""
    with zipfile.ZipFile(module) as archive:
        return [archive.read(name) for name in archive.namelist() if name.endswith(".bin")]


def compile_by_iree(model, output, flags):
    subprocess.run([tool_path("iree-compile"), model, *flags, "-o", output], check=True)


@pytest.mark.parametrize(
    ("constants", "flags", "is_flattened"),
    [
        (WAYS.values(), [], True),
        ([*WAYS.values(), NIBBLES], [], False),
        (WAYS.values(), ["--iree-stream-resource-max-allocation-size=12000"], True),
        (WAYS.values(), ["--mlir-elide-elementsattrs-if-larger=2"], True),
        ([*WAYS.values(), ("dense_resource<__elided__>", TYPE)], ["--iree-util-zero-fill-elided-attrs"], False),
    ],
    ids=["plain", "with 4-bit numbers", "in several buffers", "with short dumps", "partly elided"],
)
def test_weights_are_stored_as_iree_stores_them(folder, monkeypatch, constants, flags, is_flattened):
    (folder / "model.mlir").write_text(returning(list(constants)))
    compile_by_iree("model.mlir", "theirs.vmfb", [*VMVX, *flags])
    handed_over, compile = [], Module.compile

    def watched(self, *given, **named):
        handed_over.append(Path(self.path).read_bytes())
        compile(self, *given, **named)

    monkeypatch.setattr(Module, "compile", watched)
    dfx.device.compile("model.mlir", "ours.vmfb", flags=[*VMVX, *flags])
    stored = packed_weights(folder / "ours.vmfb")
    assert stored == packed_weights(folder / "theirs.vmfb")
    assert any(random_bytes(5000) in each for each in stored)
    assert (random_bytes(5000) in handed_over[-1]) == is_flattened


@pytest.mark.parametrize("phase", ["flow", "stream", "hal"])
def test_weights_outlast_a_stop_in_bytecode(folder, phase):
    (folder / "model.mlir").write_text(MODEL)
    first, second = dfx.device.compile, compile_by_iree
    if phase == "flow":
        first, second = second, first
    first("model.mlir", "part.mlirbc", flags=[*VMVX, f"--compile-to={phase}", "--emit-mlir-bytecode"])
    before = (folder / "part.mlirbc").read_bytes()
    second("part.mlirbc", "model.vmfb", flags=[*VMVX, f"--compile-from={phase}"])
    x = np.arange(SIZE, dtype=np.int32)
    assert np.array_equal(execute(folder / "model.vmfb", x)[4:], ((x + A) * B - C)[4:])
    assert (folder / "part.mlirbc").read_bytes() == before


def test_a_large_constant_in_a_kernel_stays_dense(folder):
    model = f"""func.func @main(%x: {TYPE}) -> {TYPE} {{
      %c = arith.constant dense<"0x{C.tobytes().hex()}"> : {TYPE}
      %y = arith.muli %x, %c : {TYPE}
      return %y : {TYPE}
    }}"""
    flags = [*LOCAL_CPU, "--iree-flow-inline-constants-max-byte-length=100000"]
    dfx.device.compile(model, "stream.mlir", flags=[*flags, "--compile-to=stream"])
    assert f'arith.constant dense<"0x{C.tobytes().hex().upper()}">' in (folder / "stream.mlir").read_text()
    dfx.device.compile(model, "model.vmfb", flags=flags)
    assert np.array_equal(execute(folder / "model.vmfb", A), A * C)


def test_a_variable_that_is_read_and_written_by_element(folder):
    model = f"""util.global private mutable @state = dense<"0x{A.tobytes().hex()}"> : {TYPE}
    func.func @main(%x: {TYPE}) -> {TYPE} {{
      %i = arith.constant 5 : index
      %c = arith.constant dense<"0x{C.tobytes().hex()}"> : {TYPE}
      %element = tensor.extract %c[%i] : {TYPE}
      %old = util.global.load @state : {TYPE}
      %new = tensor.insert %element into %old[%i] : {TYPE}
      util.global.store %x, @state : {TYPE}
      %y = arith.addi %new, %c : {TYPE}
      return %y : {TYPE}
    }}"""
    dfx.device.compile(model, "model.vmfb", flags=VMVX)
    assert np.array_equal(execute(folder / "model.vmfb", B), np.where(np.arange(SIZE) == 5, C, A) + C)


def test_a_composite_in_the_model(folder):
    model = f"""func.func @main(%i: i32) -> tensor<i32> {{
      %data = util.buffer.constant : !util.buffer = #util.composite<{4 + 4 * SIZE}xi8, [
        dense<9> : vector<1xi32>, dense_resource<table> : {TYPE}]>
      %size = util.buffer.size %data : !util.buffer
      %at = arith.index_cast %i : i32 to index
      %four = arith.constant 4 : index
      %word = util.buffer.load %data[%at for %four] : !util.buffer{{%size}} -> i32
      %y = tensor.from_elements %word : tensor<i32>
      return %y : tensor<i32>
    }}
    {{-# dialect_resources: {{builtin: {{table: "0x04000000{A.tobytes().hex()}"}}}} #-}}"""
    dfx.device.compile(model, "model.vmfb", flags=VMVX)
    assert execute(folder / "model.vmfb", 4 * 8) == A[7]


@pytest.mark.parametrize("name", ["absent", "__elided__", "dfx.weight0"])
def test_a_resource_without_data_is_an_error(folder, name):
    model = returning([WAYS["resource"], (f"dense_resource<{name}>", "tensor<1250xi32>")])
    with pytest.raises(CompileError, match="resource data missing"):
        dfx.device.compile(model, "model.vmfb", flags=VMVX)
    assert not (folder / "model.vmfb").exists()


@pytest.mark.parametrize("phase", ["input", "stream"])
def test_the_memory_of_bytecode_with_weights(folder, phase):
    """The weights spell a type of the stream phase, which says nothing of the phase that the file is in."""
    (folder / "model.mlir").write_text(MODEL.replace(A.tobytes()[:16].hex(), b"!stream.resource".hex()))
    compile_by_iree("model.mlir", "model.mlirbc", [*VMVX, f"--compile-to={phase}", "--emit-mlir-bytecode"])
    ours, of_text = (dfx.device.memory(name, flags=VMVX)["@main"] for name in ("model.mlirbc", "model.mlir"))
    assert (ours.peak.number, ours.weight_size.number) == (of_text.peak.number, 3 * 4 * SIZE)
