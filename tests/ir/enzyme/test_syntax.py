import pytest

from dfx._errors import InputError
from dfx.ir._bindings import ir, new_context
from tests.ir.document.samples import ENZYME, NEW, OLD, load, ops_named, place_of, printed, refusal, written

BODY = "^bb0(%arg1: f32):\n      {} : {}\n    }}"
CUSTOM = "enzyme.fwddiff_region(%arg0, %arg0) {\n    " + BODY.format("enzyme.yield %arg1", "f32")
GENERIC = "({\n    " + BODY.format('"enzyme.yield"(%arg1)', "(f32) -> ()") + ")"
SPELLINGS = {
    "dictionary": f"{CUSTOM} <{{{NEW}, width = 2 : i64}}> attributes {{tag}}",
    "keyed": f"{CUSTOM} <{NEW}, width = 2> attributes {{tag}}",
    "attributes": f"{CUSTOM} attributes {{{OLD}, tag, width = 2 : i64}}",
    "generic": f'"enzyme.fwddiff_region"(%arg0, %arg0) <{{{NEW}, width = 2 : i64}}> {GENERIC} {{tag}}',
    "old generic": f'"enzyme.fwddiff_region"(%arg0, %arg0) {GENERIC} {{{OLD}, tag, width = 2 : i64}}',
}


def function_of(*regions):
    ops = "".join(f"    %{number} = {region} : (f32, f32) -> f32\n" for number, region in enumerate(regions))
    return f"module {{\n  func.func @f(%arg0: f32) {{\n{ops}    return\n  }}\n}}\n"


def with_body(body, properties=NEW):
    return function_of(f"enzyme.fwddiff_region(%arg0, %arg0) {{\n^bb0(%a: f32):\n{body}\n}} <{properties}>")


def test_every_op_is_written_as_it_was_read():
    assert printed(ENZYME) == ENZYME


@pytest.mark.parametrize("first", SPELLINGS)
@pytest.mark.parametrize("second", SPELLINGS)
def test_the_first_spelling_wins(first, second):
    assert printed(function_of(SPELLINGS[first], SPELLINGS[second])) == function_of(*[SPELLINGS[first]] * 2)


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("bytecode", [False, True])
def test_properties_are_held_as_attributes(spelling, bytecode):
    document = load(function_of(SPELLINGS[spelling]))
    document = load(written(document, bytecode=True)) if bytecode else document
    (op,) = ops_named(document.module, "enzyme.fwddiff_region")
    assert sorted(op.attributes.keys()) == ["activity", "ret_activity", "tag", "width"]
    assert [len(region.blocks) for region in op.regions] == [1]


@pytest.mark.parametrize("form", ["generic", "bytecode"])
def test_other_tools_see_one_region(form):
    data = written(load(function_of(SPELLINGS["keyed"])), **{form: True})
    module = ir.Module.parse(data, new_context(allow_unregistered=True))
    assert len(ops_named(module, "enzyme.fwddiff_region")[0].regions) == 1


def test_bytecode_with_properties_from_another_tool(tmp_path):
    module = ir.Module.parse(function_of(SPELLINGS["generic"]), new_context(allow_unregistered=True))
    with open(tmp_path / "in.mlirbc", "wb") as file:
        module.operation.write_bytecode(file)
    assert printed((tmp_path / "in.mlirbc").read_bytes()) == function_of(SPELLINGS["dictionary"])


@pytest.mark.parametrize("form", ["generic", "locations", "bytecode"])
def test_a_call_in_a_region_survives_every_form(form):
    assert printed(written(load(ENZYME), **{form: True}), generic=True) == printed(ENZYME, generic=True)


def test_bytecode_with_aligned_resources():
    weights = "func.func private @w() attributes {w = dense_resource<w> : tensor<1xi32>}\n"
    text = ENZYME.replace("\n", f"\n{weights}", 1) + '{-# dialect_resources: {builtin: {w: "0x4000000007000000"}} #-}'
    assert '"0x4000000007000000"' in printed(written(load(text), bytecode=True))


def test_edited_and_cloned_ops_keep_the_spelling():
    document = load(ENZYME)
    (wrapper,) = ops_named(document.module, "enzymexla.xla_wrapper")
    clone = wrapper.clone(ip=ir.InsertionPoint(wrapper))
    clone.attributes["num_specialized"] = ir.Attribute.parse("0", document.context)
    document.verify()
    assert b"@kernel (%arg1, %arg2) <num_specialized = 0> {tag} :" in written(document)


def test_old_wrappers_keep_their_attribute_dictionary():
    text = ENZYME.replace("<num_specialized = 1> {tag}", "{num_specialized = 1 : i64, tag}")
    assert printed(text) == text


def test_line_breaks_and_comments_anywhere():
    text = ENZYME
    for token in ("(%arg0, %arg0)", "@kernel ", "attributes", "enzyme.yield", "async", "<{", "note =", "<?xf32, 1>,"):
        text = text.replace(token, f'{token} // }} "\n')
    assert printed(text) == ENZYME


def test_the_names_of_ops_as_attributes_are_left_alone():
    text = 'module attributes {a.b = "enzyme.yield", enzyme.yield = ["enzymexla.memcpy"]} {\n}\n'
    assert printed(text) == text


def test_locations_are_the_users():
    text = " ".join(ENZYME.split()) + "\n"
    document = load(text)
    for name in ("enzyme.fwddiff_region", "func.call", "enzyme.yield", "enzymexla.xla_wrapper", "enzymexla.memcpy"):
        location = ops_named(document.module, name)[0].location
        assert f"{location.filename}:{location.start_line}:{location.start_col}" == place_of(text, name)


@pytest.mark.parametrize(
    ("good", "bad", "culprit"),
    [
        ("region(%arg0, %arg0)", "region(%arg0, %absent)", "%absent"),
        ("%5 : f32", "%5 : f33", "f33"),
        ("attributes {tag}", "attributes {tag = ?}", "?"),
        ("<num_specialized = 1>", "<num_specialized = ?>", "?>"),
        ("{tag} : (memref<4xf32>, i32)", "{tag} : (memref<4xf32>, wrong)", "wrong"),
        ("xla_wrapper @kernel", "xla_wrapper kernel", "kernel (%"),
        ("memcpy  %2,", "memcpy  %absent,", "%absent"),
    ],
)
def test_errors_point_at_the_users_column(good, bad, culprit):
    text = ENZYME.replace(good, bad)
    line, column = map(int, place_of(text, culprit).split(":")[1:])
    # MLIR puts "expected ..." at the token or just after the one before it.
    assert refusal(text).startswith((f"in.mlir:{line}:{column}: error", f"in.mlir:{line}:{column - 1}: error"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (with_body("%b = arith.negf %c : f32\n%c = arith.negf %a : f32\nenzyme.yield %b : f32"), "5:6: .* dominate"),
        (with_body("%b = arith.negf %b : f32\nenzyme.yield %b : f32"), "5:6: .* dominate"),
        (with_body("%b = arith.negf %a : f32"), "3:10: .* no terminator"),
        (with_body("enzyme.yield %a : f32\nenzyme.yield %a : f32"), "5:1: .* must be the last"),
        (with_body("enzyme.yield %a : f32", "width = 1"), "requires 'activity'"),
        (with_body("enzyme.yield %a : f32", "activity = [], ret_activity = []"), "0 entries in 'activity' for 1"),
        (with_body("enzyme.yield %a : f32", NEW.replace("_dup>", "_odd>")), "requires 'activity'"),
        ("func.func @f() {\n  enzyme.yield\n}", "2:3: .* expects its parent"),
        ("func.func @f(%x: f32) {\n  %d = enzyme.fwddiff_region(%x, %x) {\n", "2:38: .* never closed"),
        (ENZYME.replace("wrapper @kernel", "wrapper @absent"), "10:5: .* @absent, which is not a function"),
        (ENZYME.replace("specialized = 1", "specialized = 3"), "10:5: .* between 0 and its 2 inputs"),
        (ENZYME.replace('"enzymexla.memref2pointer"', '"enzymexla.pointer2memref"'), "11:10: .* one LLVM pointer"),
        (ENZYME.replace("memcpy  %2, %arg1, %arg3", "memcpy %2, %arg1, %arg2"), "different type"),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_what_enzyme_would_refuse(text, words):
    with pytest.raises(InputError, match=words):
        load(text)


def test_verify_finds_a_use_moved_before_its_definition():
    document = load(with_body("%b = arith.negf %a : f32\n%c = math.sin %b : f32\nenzyme.yield %c : f32"))
    ops_named(document.module, "math.sin")[0].move_before(ops_named(document.module, "arith.negf")[0])
    with pytest.raises(InputError, match="does not dominate"):
        document.verify()
    assert len(ops_named(document.module, "enzyme.fwddiff_region")[0].regions[0].blocks) == 1
