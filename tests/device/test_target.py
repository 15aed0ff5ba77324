"""dfx's steps keep to the limits of the target, and to IREE's flags for the stream phase."""

import re

import numpy as np
import pytest

import dfx.device
from dfx.pipeline import FlagError, lower
from dfx.toolchain._flags import Flags
from dfx.toolchain._tools import known_flags
from tests.oracles.execution import execute, first_fault
from tests.oracles.tensor_programs import Call, Function
from tests.oracles.trials import LLVM_CPU, VMVX, by_dfx

VULKAN = ["--iree-hal-target-device=vulkan"]
M = "tensor<32x32xi32>"
FLAT = np.arange(4096, dtype=np.int32) % 7
X = np.arange(1024, dtype=np.int32).reshape(32, 32) % 5


def product_with_a_slice(factor):
    """The slice starts at `factor` times an argument."""
    return f"""func.func @main(%flat: tensor<4096xi32>, %x: {M}, %at: tensor<i32>) -> {M} {{
      %number = tensor.extract %at[] : tensor<i32>
      %index = arith.index_cast %number : i32 to index
      %length = arith.constant 1024 : index
      %factor = arith.constant {factor} : index
      %start = arith.muli %index, %factor : index
      %slice = flow.tensor.slice %flat[%start for %length] : tensor<4096xi32> -> tensor<1024xi32>
      %w = stablehlo.reshape %slice : (tensor<1024xi32>) -> {M}
      %y = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : ({M}, {M}) -> {M}
      return %y : {M}
    }}"""


def call_of(arguments, results):
    return [Call(Function("main", [], []), arguments, results)]


@pytest.mark.parametrize(
    ("flags", "factor", "is_copied"),
    [
        (VULKAN, 3, True),
        (VULKAN, 16, False),
        ([*VULKAN, "--iree-stream-resource-min-offset-alignment=128"], 16, True),
        (LLVM_CPU, 3, False),
        ([*LLVM_CPU, "--iree-scheduling-optimize-bindings=false"], 3, True),
    ],
)
def test_a_slice_is_read_where_it_lies_only_at_an_offset_that_the_target_takes(flags, factor, is_copied):
    main = dfx.device.memory(product_with_a_slice(factor), compiler="dfx", flags=flags)["@main"]
    assert (main.copied_bytes >= X.nbytes) == is_copied


@pytest.mark.peers
@pytest.mark.parametrize("factor", [3, 16])
def test_a_slice_is_right_on_vulkan(factor):
    calls = call_of([FLAT, X, np.array(1, np.int32)], [X @ FLAT[factor : factor + 1024].reshape(32, 32)])
    assert execute(by_dfx(product_with_a_slice(factor), VULKAN), calls, "vulkan").fault is None


JOINED = """func.func @main(%head: tensor<3xi32>, %x: tensor<1024xi32>) -> tensor<1027xi32> {
  %square = stablehlo.multiply %x, %x : tensor<1024xi32>
  %y = stablehlo.concatenate %head, %square, dim = 0 : (tensor<3xi32>, tensor<1024xi32>) -> tensor<1027xi32>
  return %y : tensor<1027xi32>
}"""


def test_a_result_is_not_computed_at_an_odd_offset_where_iree_does_that(tmp_path):
    remarks = []
    by_dfx(JOINED, [*VULKAN, "--compile-to=stream"], on_remark=remarks.append)
    assert any("stays, as its offset may not be aligned" in each for each in remarks)
    (warning,) = dfx.device.memory(JOINED, flags=VULKAN)["@main"].warnings
    assert "no multiple of 64" in warning.message
    (tmp_path / "model.mlir").write_text(JOINED)
    lower(tmp_path / "model.mlir", tmp_path / "lowered.mlir", flags=VULKAN)
    with pytest.raises(dfx.InputError, match=r"model.mlir:2:.*no multiple of 64 bytes.*compile the model itself"):
        by_dfx(tmp_path / "lowered.mlir", VULKAN)


def test_the_check_of_offsets_catches_a_wrong_step(monkeypatch):
    monkeypatch.setattr("rewrites._stream.coalesce_copies.needed_alignment", lambda *_: 1)
    with pytest.raises(dfx.InputError, match="no multiple of 64"):
        by_dfx(JOINED, VULKAN)


def products(count):
    """That many powers of `x`, which are all live until a product takes them in the opposite order."""
    dot = f"contracting_dims = [1] x [0] : ({M}, {M}) -> {M}"
    lines = [f"%p0 = stablehlo.dot_general %x, %x, {dot}"]
    lines += [f"%p{n} = stablehlo.dot_general %p{n - 1}, %x, {dot}" for n in range(1, count)]
    lines += [f"%s{count} = stablehlo.dot_general %p{count - 1}, %p{count - 1}, {dot}"]
    lines += [f"%s{n} = stablehlo.dot_general %s{n + 1}, %p{n}, {dot}" for n in reversed(range(count))]
    lines += [f"%other = stablehlo.multiply %x, %x : {M}"]
    return f"func.func @main(%x: {M}) -> ({M}, {M}) {{\n" + "\n".join(lines) + f"\nreturn %s0, %other : {M}, {M}\n}}"


def results_of_products(count):
    powers = [np.linalg.matrix_power(X, n + 2) for n in range(count)]
    return [np.linalg.multi_dot([powers[-1], powers[-1], *reversed(powers)]), X * X]


@pytest.mark.parametrize("flag", ["max-allocation-size=8192", "max-range=5000", "index-bits=14"])
def test_no_allocation_passes_the_limit(flag):
    def largest(*flags):
        main = dfx.device.memory(products(8), compiler="dfx", flags=[*VMVX, *flags])["@main"]
        return max(each.size.number for each in main.allocations)

    assert largest(f"--iree-stream-resource-{flag}") <= 8192 < largest()


def test_scratch_in_several_slabs_is_right():
    module = by_dfx(products(8), [*VMVX, "--iree-stream-resource-max-allocation-size=8192"])
    assert first_fault(module, call_of([X], results_of_products(8))) is None


D = "tensor<?x32xi32>"
LIMITED = [*VMVX, "--iree-stream-resource-max-range=8192"]
WEIGHTS = [(X + n) % 3 for n in range(4)]


def layers():
    """Four products with constants, on any number of rows. They are all live at the end, and three more are results."""
    lines = ["%c0 = arith.constant 0 : index", f"%n = tensor.dim %p0, %c0 : {D}", "%z = arith.constant 0 : i32"]
    lines += [f"%e = tensor.empty(%n) : {D}", f"%f = linalg.fill ins(%z : i32) outs(%e : {D}) -> {D}"]
    for n, weight in enumerate(WEIGHTS):
        lines.append(f"%w{n} = arith.constant dense<{weight.tolist()}> : {M}")
        lines.append(f"%p{n + 1} = linalg.matmul ins(%p{n}, %w{n} : {D}, {M}) outs(%f : {D}) -> {D}")
    lines += [f"%s{n} = arith.xori %p{n}, %{'p4' if n == 1 else f's{n - 1}'} : {D}" for n in (1, 2, 3)]
    lines += [
        f"%{name} = linalg.matmul ins(%s3, %w{n} : {D}, {M}) outs(%f : {D}) -> {D}" for n, name in enumerate("abc")
    ]
    body = "\n".join(lines)
    return f"func.func @main(%p0: {D}) -> ({D}, {D}, {D}) {{\n{body}\nreturn %a, %b, %c : {D}, {D}, {D}\n}}"


@pytest.mark.parametrize("plan_memory", [True, pytest.param(False, marks=pytest.mark.peers)])
def test_dynamic_sizes_and_constants_keep_within_the_limit(plan_memory, tmp_path):
    scheduled = tmp_path / "scheduled.mlir"
    scheduled.write_bytes(by_dfx(layers(), [*LIMITED, "--compile-to=stream"], plan_memory=plan_memory))
    main = dfx.device.memory(scheduled, shapes={0: [32, 32]})["@main"]
    assert max(each.size.number for each in main.allocations) == X.nbytes
    assert max(map(int, re.findall(r"resource\.alloc .*\{%c(\d+)", scheduled.read_text()))) == 8192
    products = [np.linalg.multi_dot([X, *WEIGHTS[: n + 1]]) for n in range(4)]
    results = [np.bitwise_xor.reduce(products) @ each for each in WEIGHTS[:3]]
    assert first_fault(by_dfx(layers(), LIMITED, plan_memory=plan_memory), call_of([X], results)) is None


def test_the_favor_decides_the_waves():
    def waves(favor):
        text = by_dfx(products(2), [*VMVX, "--compile-to=stream", f"--iree-stream-partitioning-favor={favor}"]).decode()
        assert "dfx.target" not in text
        return text.count("stream.cmd.concurrent")

    assert waves("debug") == 0 < waves("max-concurrency")


def test_a_substituted_executable_keeps_its_name(tmp_path):
    text = f"""func.func @main(%x: {M} {{iree.abi.output = 0 : index}}) -> {M} {{
      %y = arith.muli %x, %x : {M}
      return %y : {M}
    }}"""
    flags = [*VMVX, "--compile-to=stream"]
    assert b"_in_place" in by_dfx(text, flags)
    assert b"_in_place" not in by_dfx(text, [*flags, f"--iree-hal-substitute-executable-sources-from={tmp_path}"])


def test_each_stream_flag_of_the_installed_iree_is_honoured_and_a_new_one_is_refused(monkeypatch):
    known = known_flags("iree-compile")
    assert len(Flags(f"--{name}=64" for name in known if re.match("iree-(stream|scheduling)-", name)).given()) > 12
    monkeypatch.setattr("dfx.toolchain._flags.known_flags", lambda _: {**known, "iree-stream-new": False})
    with pytest.raises(FlagError, match="--iree-stream-new cannot be honoured"):
        Flags(["--iree-stream-new"])


@pytest.mark.peers
@pytest.mark.parametrize(
    "flag",
    [
        "--iree-stream-emulate-memset",
        "--iree-stream-partitioning-favor=max-concurrency",
        "--iree-stream-resource-alias-mutable-bindings",
        "--iree-stream-resource-index-bits=32",
        "--iree-stream-resource-memory-model=discrete",
        "--iree-stream-resource-min-offset-alignment=256",
        "--iree-scheduling-initialization-mode=async",
        "--iree-scheduling-optimize-bindings=false",
    ],
)
def test_results_are_right_with_a_flag(flag):
    x = FLAT[:1024]
    assert first_fault(by_dfx(products(3), [*LLVM_CPU, flag]), call_of([X], results_of_products(3))) is None
    assert first_fault(by_dfx(JOINED, [*LLVM_CPU, flag]), call_of([x[:3], x], [np.concatenate([x[:3], x * x])])) is None
