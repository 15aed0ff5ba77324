"""The figures of the whole process, the layers, and the worst case under bounds."""

from pathlib import Path

import pytest

import dfx.device
from dfx.cli import main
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
