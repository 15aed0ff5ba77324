"""The layer, the library's line and the model's shape of a tensor, on models with the call stacks of an export."""

from itertools import pairwise
from pathlib import Path

import pytest

import dfx.device
from analyses.footprint import Amount, Layer, OverwriteWarning
from analyses.footprint._layers import layer_of
from dfx.cli import main
from dfx.device._tables import _repeated, layer_rows, sections, warning_text
from dfx.pipeline import CompileError
from tests.oracles.trials import VMVX

LIBRARY = "env/site-packages/nets/blocks.py"
X, W, SCORES = "tensor<2x16x32xf32>", "tensor<32x32xf32>", "tensor<2x16x16xf32>"


def at(*lines):
    """A stack of the library's lines, innermost first, under one line of the user's."""
    location = '"export.py":9:0'
    for line in reversed(lines):
        location = f'callsite("{LIBRARY}":{line}:0 at {location})'
    return f"loc({location})"


def project(result, x, name, *lines):
    return f"""%{result}_w = util.global.load @{name} : {W} {at(*lines)}
    %{result} = stablehlo.dot_general %{x}, %{result}_w, contracting_dims = [2] x [0]
      : ({X}, {W}) -> {X} {at(*lines)}"""


def attend(result, a, b, dimensions, types, *lines):
    how = f"batching_dims = [0] x [0], contracting_dims = {dimensions}"
    return f"%{result} = stablehlo.dot_general %{a}, %{b}, {how} : {types} {at(*lines)}"


def transformer(blocks):
    """`model` is called at line 90 and its blocks at 80. Each calls `attn` at 70, and `mlp` at 71. The head is tied."""
    names, body = ["head"], [project("x0", "x", "head", 79, 90)]
    for n in range(blocks):
        names += [f"model.layers.{n}.{each}" for each in ("attn.q", "attn.k", "mlp.up")]
        body += [
            project(f"q{n}", f"x{n}", names[-3], 10, 70, 80, 90),
            project(f"k{n}", f"x{n}", names[-2], 11, 70, 80, 90),
            attend(f"s{n}", f"q{n}", f"k{n}", "[2] x [2]", f"({X}, {X}) -> {SCORES}", 12, 70, 80, 90),
            attend(f"a{n}", f"s{n}", f"x{n}", "[2] x [1]", f"({SCORES}, {X}) -> {X}", 13, 70, 80, 90),
            project(f"x{n + 1}", f"a{n}", names[-1], 20, 71, 80, 90),
        ]
    named = [f'util.global private @{each} = #flow.parameter.named<"m"::"{each}.weight"> : {W}' for each in names]
    body += [project("y", f"x{blocks}", "head", 91), f"return %y : {X}"]
    return "\n".join([*named, f"func.func @main(%x: {X}) -> {X} {{", *body, "}"])


@pytest.mark.parametrize("compiler", ["iree", "dfx"])
def test_each_tensor_has_its_layer_both_lines_and_the_models_shape(compiler):
    buffers = dfx.device.memory(transformer(2), compiler=compiler, flags=VMVX)[0].buffers
    expected = {(79, "model", "2x16x32xf32"), (91, "head", "2x16x32xf32")}
    for n in range(2):
        roles = {10: "attn.q", 11: "attn.k", 13: "attn", 20: "mlp.up"}
        expected |= {(line, f"model.layers.{n}.{role}", "2x16x32xf32") for line, role in roles.items()}
        expected.add((12, f"model.layers.{n}.attn", "2x16x16xf32"))
    assert {(each.library_source.line, each.layer, each.model_shape) for each in buffers} == expected
    assert {(each.source.file, each.source.line, each.library_source.file) for each in buffers} == {
        ("export.py", 9, LIBRARY)
    }


def test_thirty_layers_take_no_more_rows_than_three():
    few, many = (dict(sections(dfx.device.memory(transformer(n), flags=VMVX)[0])) for n in (3, 30))
    layers = many["Layers that cost most"]
    assert len(layers) == len(few["Layers that cost most"])
    row = next(each for each in layers if each["layer"] == "model.layers.*.mlp.up (30 layers)")
    assert (row["parameters"], row["derived"]) == ("120.0 KiB", "0 B")
    assert all(each["library"].startswith("blocks.py:") for each in many["Live at the peak"] if each["line"])


def test_the_layers_account_for_the_parameters_and_the_peak():
    (report,) = dfx.device.memory(transformer(2), flags=VMVX).to_json()
    assert sum(each["parameter_bytes"] for each in report["layers"]) == report["parameter_bytes"] == 7 * 4096
    assert sum(each["live_bytes"] for each in report["layers"]) == sum(
        each["bytes"] for each in report["live"] if each["in_use"]
    )


def last_tensor(argument, result, *lines):
    text = "\n".join([f"func.func @main(%x: {argument}) -> {result} {{", *lines, f"return %y : {result}", "}"])
    return max(dfx.device.memory(text, flags=VMVX)[0].buffers, key=lambda each: each.first)


def generic(result, maps, *body, inputs=""):
    iterators = ", ".join(['"parallel"'] * (maps[0].partition("->")[0].count(",") + 1))
    listed = ", ".join(f"affine_map<{each}>" for each in maps)
    return f"""%e = tensor.empty() : {result}
    %y = linalg.generic {{indexing_maps = [{listed}], iterator_types = [{iterators}]}} {inputs} outs(%e : {result}) {{
    ^bb0({"%in: i32, " if inputs else ""}%out: i32):
      {chr(10).join(body)}
      linalg.yield %v : i32
    }} -> {result}"""


A, B, WIDE = "tensor<4x8xi32>", "tensor<8x4xi32>", "tensor<4x3x8xi32>"
SPREAD = f'stablehlo.broadcast_in_dim %x, dims = [0, 2] : ({A}) -> {WIDE} loc("net.py":1:0)'


@pytest.mark.parametrize(
    ("result", "lines", "shape", "note"),
    [
        (B, [f"%y = stablehlo.transpose %x, dims = [1, 0] : ({A}) -> {B}"], "8x4xi32", "transpose of 4x8"),
        (WIDE, [f"%y = {SPREAD}"], "4x3x8xi32", "broadcast of 4x8"),
        (
            "tensor<12x8xi32>",
            [f"%b = {SPREAD}", f'%y = stablehlo.reshape %b : ({WIDE}) -> tensor<12x8xi32> loc("net.py":1:0)'],
            "12x8xi32",
            "repeat of 4x8",
        ),
        (A, [f"%y = arith.muli %x, %x : {A}"], "4x8xi32", None),
        (
            B,
            [f"%t = stablehlo.transpose %x, dims = [1, 0] : ({A}) -> {B}", f"%y = arith.muli %t, %t : {B}"],
            "8x4xi32",
            None,
        ),
    ],
    ids=["transpose", "broadcast", "repeat", "flattened", "more than a transpose"],
)
def test_a_rearrangement_is_named(result, lines, shape, note):
    tensor = last_tensor(A, result, *lines)
    assert (tensor.model_shape, tensor.note) == (shape, note)


@pytest.mark.parametrize(
    ("index", "note"),
    [
        ("%j = arith.remsi %i, %c8 : index", "broadcast of 8"),
        ("%h = arith.divsi %i, %c8 : index\n%j = arith.remsi %h, %c3 : index", "broadcast of 3"),
        ("%h = arith.divsi %i, %c8 : index\n%l = arith.remsi %i, %c8 : index\n%j = arith.xori %h, %l : index", None),
        ("%j = arith.remsi %i, %c7 : index", None),
    ],
)
def test_a_broadcast_is_seen_in_the_digits_of_a_merged_index(index, note):
    """The input keeps IREE from computing it while the module loads."""
    numbers = [f"%c{n} = arith.constant {n} : index" for n in (3, 7, 8)]
    body = (
        "%i = linalg.index 0 : index",
        index,
        "%k = arith.index_cast %j : index to i32",
        "%v = arith.muli %k, %in : i32",
    )
    made = generic("tensor<96xi32>", ["(i) -> ()", "(i) -> (i)"], *body, inputs="ins(%x : tensor<i32>)")
    assert last_tensor("tensor<i32>", "tensor<96xi32>", *numbers, made).note == note


@pytest.mark.parametrize(
    ("location", "layer"),
    [
        ('"net.onnx#/encoder/layer.0/attention/Mul":3:0', "encoder.layer.0.attention"),
        ('"net.onnx#/net/net.3/Conv":3:0', "net.3"),
        ('"net.onnx#Mul_7":3:0', "Mul_7"),
        ('"jit(step)/transpose(jvp(Net))/while/body/Dense_0/mul"("net.py":3:0)', "Net/Dense_0"),
        ('"jit(step)/while/body/mul"("net.py":3:0)', None),
    ],
)
def test_without_parameters_the_layer_comes_from_the_name_of_the_node(location, layer):
    assert last_tensor(A, A, f"%y = arith.muli %x, %x : {A} loc({location})").layer == layer


def test_a_constant_that_torch_lifted_is_no_layer():
    text = transformer(0).replace("head.weight", "model._tensor_constant0")
    footprint = dfx.device.memory(text, flags=VMVX)[0]
    assert ({each.layer for each in footprint.buffers}, footprint.layers) == ({None}, ())


def test_the_caches_of_many_layers_share_a_row():
    arguments = ", ".join(f"%x{n}: {A} {{iree.abi.output = {n} : index}}" for n in range(5))
    types, results = ", ".join([A] * 5), ", ".join(f"%x{(n + 1) % 5}" for n in range(5))
    text = f'func.func @main({arguments}) -> ({types}) {{ return {results} : {types} }} loc("net.py":1:0)'
    rows = dict(sections(dfx.device.memory(text, flags=VMVX)[0]))["Copies"]
    assert [(row["size"], "each of arguments 0 to 4" in row["cause"]) for row in rows] == [("5 x 128 B", True)]


V = "!torch.vtensor<[4],f32>"


@pytest.mark.parametrize(
    ("op", "advice"),
    [
        ("diff", "; if transformers made this op for its mask, pass the model an attention_mask with four dimensions"),
        ("_weight_norm", "remove_parametrizations"),
        ("_unsafe_masked_index_put_accumulate", "look rows up with weight[ids], or freeze the embedding"),
        ("different", "failed while forming dispatches"),
    ],
)
def test_a_known_failure_of_the_front_end_ends_with_the_way_round(op, advice):
    text = f"""func.func @main(%x: {V}) -> {V} {{
      %y = torch.operator "torch.aten.{op}"(%x) : ({V}) -> {V}
      return %y : {V} }}"""
    with pytest.raises(CompileError) as caught:
        dfx.device.memory(text)
    assert "failed to legalize" in caught.value.diagnostics
    assert str(caught.value).endswith(advice)


def test_devices_that_no_flag_declares_make_one_warning_whose_advice_works(tmp_path, capfd, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("two.mlir").write_text(f"""func.func @main(%x: {A} {{iree.abi.affinity = #hal.device.promise<@a>}}) -> {A} {{
      %moved = flow.tensor.transfer %x : {A} to #hal.device.promise<@b>
      %y = arith.muli %moved, %moved : {A}
      return %y : {A} }}""")
    assert main(["memory", "two.mlir"]) == 0
    (warning,) = capfd.readouterr().err.splitlines()
    assert warning.startswith("two.mlir: warning: no code can be generated until the model's devices are declared")
    assert main(["compile", "two.mlir", "-o", "two.vmfb", *warning.partition("as with ")[2].split(), VMVX[-1]]) == 0
    assert capfd.readouterr().err == ""


def chain(widths, rows="4", prefix="net."):
    """One matmul for each pair of widths, as an nn.Sequential has."""
    named, body = [], []
    for n, (a, b) in enumerate(pairwise(widths)):
        weight, types = f"tensor<{a}x{b}xf32>", f"(tensor<{rows}x{a}xf32>, tensor<{a}x{b}xf32>)"
        named.append(f'util.global private @w{n} = #flow.parameter.named<"m"::"{prefix}{n}.weight"> : {weight}')
        body.append(f"""%w{n} = util.global.load @w{n} : {weight}
        %x{n + 1} = stablehlo.dot %x{n}, %w{n} : {types} -> tensor<{rows}x{b}xf32>""")
    first, last = (f"tensor<{rows}x{each}xf32>" for each in (widths[0], widths[-1]))
    return "\n".join(
        [*named, f"func.func @main(%x0: {first}) -> {last} {{", *body, f"return %x{len(body)} : {last} }}"]
    )


def layer_names(footprint):
    return [row["layer"] for row in dict(sections(footprint))["Layers that cost most"]]


@pytest.mark.parametrize(
    ("widths", "prefix", "names"),
    [
        ([8, 8, 8, 64, 8], "net.", {"net.{0, 1} (2 layers)", "net.2", "net.3"}),
        ([8, 8, 8], "net.", {"net.* (2 layers)"}),
        ([8, 8, 8], "", {"{0, 1} (2 layers)"}),
    ],
)
def test_only_layers_with_equal_parameter_shapes_share_a_row(widths, prefix, names):
    assert set(layer_names(dfx.device.memory(chain(widths, prefix=prefix), flags=VMVX)[0])) == names


def test_a_line_of_torch_itself_is_not_shown():
    line = 'loc("env/site-packages/torch/_dynamo/functional_export.py":232:0)'
    text = f"""func.func @main(%x: {A} {line}) -> {A} {{
      %y = arith.muli %x, %x : {A} {line}
      return %y : {A} {line} }} {line}"""
    rows = dict(sections(dfx.device.memory(text, flags=VMVX)[0]))["Live at the peak"]
    assert rows == [{"size": "128 B", "tensor": "4x8xi32"}]


@pytest.mark.parametrize(("bound", "first"), [(1 << 20, "net.1"), (1, "net.0")])
def test_a_dynamic_layer_ranks_by_its_worst_case(bound, first):
    report = dfx.device.memory(chain([4096, 4, 64], rows="?"), flags=VMVX, bound=bound)
    layers = {each["layer"]: each for each in report.to_json()[0]["layers"]}
    assert (layers["net.1"]["live_formula"], layers["net.1"]["live_most"]) == ("256*arg0[0]", 256 * bound)
    assert layer_names(report[0])[0] == next(iter(layers)) == first


def test_a_layer_with_no_bound_ranks_first_and_by_its_degree():
    nothing, large = Amount(number=0), Amount(number=1 << 30)
    linear, square = (Amount(number=None, formula=each) for each in ("512*arg0[0]", "4*arg0[0]*arg0[0]"))
    layers = [
        Layer(name="head", parameters=large, derived=nothing, live=nothing),
        Layer(name="mlp", parameters=large, derived=nothing, live=linear),
        Layer(name="scores", parameters=nothing, derived=nothing, live=square),
    ]
    assert [row["total"] for row in layer_rows(layers)] == ["4*arg0[0]*arg0[0] B", "at least 1.0 GiB", "1.0 GiB"]


def test_a_parameter_that_several_blocks_share_names_none_of_them():
    text = transformer(2)
    for n in range(2):
        scores = attend(f"s{n}", f"q{n}", f"k{n}", "[2] x [2]", f"({X}, {X}) -> {SCORES}", 12, 70, 80, 90)
        biased = f"""%bias{n} = util.global.load @bias : {SCORES}
        %s{n} = stablehlo.add %raw{n}, %bias{n} : {SCORES} {at(12, 70, 80, 90)}"""
        text = text.replace(scores, f"{scores.replace(f'%s{n}', f'%raw{n}')}\n{biased}")
    bias = f'util.global private @bias = #flow.parameter.named<"m"::"model.layers.0.attn.position.weight"> : {SCORES}'
    buffers = dfx.device.memory(f"{bias}\n{text}", flags=VMVX)[0].buffers
    layers = {each.layer for each in buffers if each.library_source.line == 12}
    assert layers == {"model.layers.0.attn", "model.layers.1.attn"}


@pytest.mark.parametrize(
    ("key", "layer"),
    [
        ("attn.in_proj_weight", "attn.in_proj"),
        ("attn.in_proj_bias", "attn.in_proj"),
        ("lstm.weight_ih_l0", "lstm"),
        ("attn.relative_attention_bias.weight", "attn.relative_attention_bias"),
    ],
)
def test_the_role_of_a_parameter_is_no_part_of_its_layer(key, layer):
    assert layer_of(key) == layer


def test_a_repeated_sum_has_parentheses():
    assert _repeated(Amount(number=None, formula="4*a + 4*b"), 2) == "2 x (4*a + 4*b) B"
    assert _repeated(Amount(number=None, formula="4*a"), 2) == "2 x 4*a B"


def test_a_warning_without_a_line_starts_with_its_label():
    assert warning_text(OverwriteWarning(message="lost", source=None, needed_at=None), "warning: ") == "warning: lost"
