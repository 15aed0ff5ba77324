"""The figures of the whole process, the layers, and the worst case under bounds."""

from pathlib import Path

import pytest

import dfx.device
from dfx.cli import main
from dfx.device._tables import sections
from tests.oracles.trials import VMVX

CASES = Path(__file__).parents[1] / "cases" / "memory"
T, SIZE = "tensor<64x64xf32>", 64 * 64 * 4


def network(layers):
    named = [
        f'util.global private @w{n} = #flow.parameter.named<"m"::"layers.{n}.proj.weight"> : {T}' for n in range(3)
    ]
    body = [
        f"""%w{n} = util.global.load @w{n} : {T}
        %t{n} = math.tanh %w{n} : {T}
        %x{n + 1} = linalg.matmul ins(%x{n}, %t{n} : {T}, {T}) outs(%zero : {T}) -> {T}"""
        for n in range(layers)
    ]
    head = f"util.func public @main(%x0: {T}) -> {T} {{\n%zero = arith.constant dense<0.0> : {T}"
    return "\n".join([*named, head, *body, f"util.return %x{layers} : {T} }}"])


@pytest.mark.parametrize("compiler", ["iree", "dfx"])
def test_the_total_has_every_named_parameter_and_what_is_derived(compiler):
    (report,) = dfx.device.memory(network(2), compiler=compiler, flags=VMVX).to_json()
    assert (report["parameter_bytes"], report["derived_bytes"], report["load_peak_bytes"]) == (
        3 * SIZE,
        2 * SIZE,
        2 * SIZE,
    )
    assert report["total_bytes"] == 3 * SIZE + 2 * SIZE + SIZE + report["peak_bytes"]
    assert [(each["name"], each["layer"], each["derived"]) for each in report["weights"]] == [
        (f"layers.{n}.proj.weight after elementwise", f"layers.{n}.proj", True) for n in range(2)
    ]
    assert {each["layer"] for each in report["live"]} == {"layers.0.proj", "layers.1.proj"}


def test_a_constant_is_mapped_and_not_allocated():
    text = f"""func.func @main(%x: tensor<256xi32>) -> tensor<256xi32> {{
      %c = arith.constant dense<{list(range(256))}> : tensor<256xi32>
      %y = arith.muli %x, %c : tensor<256xi32>
      return %y : tensor<256xi32> }}"""
    process = dfx.device.memory(text, flags=VMVX)["@main"].process
    assert (process.constants.number, process.load_peak.number, process.total.number) == (1024, 0, 3072)


def evaluated(formula, size):
    functions = {"div": lambda a, b: a // b, "mod": lambda a, b: a % b, "ceildiv": lambda a, b: -(-a // b)}
    return eval(formula, functions | {"align": lambda a, b: -(-a // b) * b, "arg0": [size]})


@pytest.mark.parametrize(
    ("case", "rows", "expected"),
    [
        ("size-through-a-byte", [0, 100, 203, 300], lambda n: 4 * (n + n % 256)),
        ("slice-of-a-dynamic-batch", range(22), lambda n: 32 * len(range(n)[-16:-4:3])),
    ],
)
def test_a_formula_follows_widths_and_signs(case, rows, expected):
    peak = dfx.device.memory(CASES / f"{case}.mlir", flags=VMVX, bound=300)["@main"].peak
    assert [evaluated(peak.formula, n) for n in rows] == list(map(expected, rows))
    assert peak.most >= max(map(expected, range(301)))


@pytest.mark.parametrize(
    ("case", "flags", "status"),
    [
        ("declared-bound", ["--max-peak=65535"], 1),
        ("unknown-size-blames-its-line", ["--max-peak=1MiB"], 1),
        ("unknown-size-blames-its-line", ["--max-peak=1MiB", "--bound=512"], 0),
        ("unknown-size-blames-its-line", ["--max-peak=128KiB", "--bound=512"], 1),
    ],
)
def test_a_gate_uses_the_worst_case(case, flags, status):
    assert main(["memory", str(CASES / f"{case}.mlir"), "--json", *flags]) == status


def test_an_archive_is_named_as_one(tmp_path):
    (path := tmp_path / "weights.irpa").write_bytes(b"IRPA\0\0\0\0")
    with pytest.raises(dfx.InputError, match="this is an archive of parameters, and no model"):
        dfx.device.memory(path)


def test_a_declared_bound_wins_over_the_given_one():
    peaks = [dfx.device.memory(CASES / "declared-bound.mlir", flags=VMVX, bound=n)["@main"].peak for n in (8, 1000)]
    assert [each.most for each in peaks] == [128 * 512] * 2


@pytest.mark.parametrize("options", [{}, {"compiler": "dfx"}, {"budget_peak": 1 << 30}])
def test_a_shape_above_a_declared_bound_is_refused(options):
    with pytest.raises(dfx.InputError, match=r"at most 128, .* 129"):
        dfx.device.memory(CASES / "declared-bound.mlir", flags=VMVX, shapes={0: [129, 64]}, **options)
    assert dfx.device.memory(CASES / "declared-bound.mlir", flags=VMVX, shapes={0: [128, 64]}, **options)[0].peak_bytes


def test_a_gate_fails_once_for_a_function_and_its_asynchronous_twin(capsys):
    assert main(["memory", str(CASES / "declared-bound.mlir"), "--json", "--max-peak=1"]) == 1
    assert capsys.readouterr().err == "dfx: error: @main has a peak of up to 65,536 bytes, and --max-peak is 1\n"


STATE = """util.global private mutable @cache : tensor<?xf32>
util.func public @put(%x: tensor<?xf32>) {
  %y = tensor.concat dim(0) %x, %x : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  util.global.store %y, @cache : tensor<?xf32>
  util.return
}
util.func public @get() -> tensor<?xf32> {
  %c = util.global.load @cache : tensor<?xf32>
  %y = arith.mulf %c, %c : tensor<?xf32>
  util.return %y : tensor<?xf32>
}"""


@pytest.mark.parametrize(("bound", "peak", "total"), [(1000, 8000, 16000), (None, None, None)])
def test_state_has_the_bounds_of_the_call_that_stores_it(bound, peak, total):
    footprint = dfx.device.memory(STATE, flags=VMVX, bound=bound)["@get"]
    assert (footprint.peak.most, footprint.process.total.most) == (peak, total)


def test_the_report_says_why_the_weights_are_less_than_the_parameters():
    sentences = [title for title, _ in sections(dfx.device.memory(network(2), flags=VMVX)[0])]
    assert any(each.startswith("The weights leave out the parameters that no call reads") for each in sentences)


def test_a_result_in_the_bytes_of_a_dead_tensor_is_a_tensor_of_its_own():
    text = f"""func.func @main(%x: {T}) -> (tensor<8x64xf32>, tensor<56x64xf32>) {{
      %a = stablehlo.dot %x, %x : ({T}, {T}) -> {T}
      %b = stablehlo.dot %a, %x : ({T}, {T}) -> {T}
      %top = stablehlo.slice %x [0:8, 0:64] : ({T}) -> tensor<8x64xf32>
      %rest = stablehlo.slice %x [8:64, 0:64] : ({T}) -> tensor<56x64xf32>
      %y = stablehlo.dot %top, %b : (tensor<8x64xf32>, {T}) -> tensor<8x64xf32>
      %z = stablehlo.dot %rest, %b : (tensor<56x64xf32>, {T}) -> tensor<56x64xf32>
      return %y, %z : tensor<8x64xf32>, tensor<56x64xf32> }}"""
    footprint = dfx.device.memory(text, compiler="dfx", flags=VMVX)[0]
    assert sorted(each.size.number for each in footprint.buffers) == [SIZE // 8, SIZE * 7 // 8, SIZE, SIZE]
    assert all(each.in_use.number <= each.allocated.number for each in footprint.steps)
