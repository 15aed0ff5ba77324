import subprocess
import sys
from pathlib import Path

import pytest

from dfx._errors import InputError
from dfx.ir._document import read, split
from tests.ir.document.samples import PLAIN, load, ops_named, printed, refusal, written

BANNER = "// -----// IR Dump Before CSE (cse) //----- //\n"


@pytest.mark.parametrize(
    "data",
    [
        PLAIN.replace("\n", "\r\n").encode(),
        PLAIN.encode("utf-8-sig"),
        PLAIN.replace("\n", "\r\n").encode("utf-16"),
        PLAIN.replace("\n", "\r").encode(),
        *(PLAIN.encode(encoding) for encoding in ("utf-16-le", "utf-16-be", "utf-32")),
        f"\ufeff{PLAIN}".encode("utf-16-be"),
        f"// modèle\n{PLAIN}".encode("latin-1"),
        "\ufeff".encode() + f"// modèle\n{PLAIN}".encode("latin-1"),
        (BANNER + PLAIN).encode(),
        f"// enzyme.yield {{ and loc(\n{PLAIN}".encode(),
    ],
)
def test_files_as_people_have_them(data):
    assert printed(data) == PLAIN


@pytest.mark.parametrize("form", ["generic", "locations", "bytecode"])
def test_every_form_reads_back(form):
    assert printed(written(load(PLAIN), **{form: True})) == PLAIN


@pytest.mark.parametrize(
    ("options", "flags"),
    [({}, []), ({"generic": True}, ["--mlir-print-op-generic"]), ({"locations": True}, ["--mlir-print-debuginfo"])],
)
def test_output_is_that_of_iree_opt(tmp_path, options, flags):
    path = tmp_path / "two functions.mlir"
    path.write_text("func.func private @g()\nfunc.func @f(%x: i1) {\n  cf.br ^a(%x : i1)\n^a(%y: i1):\n  return\n}\n")
    expected = subprocess.check_output([Path(sys.executable).with_name("iree-opt"), path, *flags])
    assert written(read(path.read_bytes(), str(path)), **options) == expected
    assert written(read(path.read_bytes() + b"// not what the file holds", str(path)), **options) == expected


def test_the_data_is_read_and_not_the_file_of_that_name(tmp_path):
    path = tmp_path / "in.mlir"
    path.write_text(PLAIN.replace("addi", "muli"))
    assert b"arith.addi" in written(read(PLAIN.encode(), str(path)))


def test_explicit_locations_are_kept():
    document = load('func.func private @f() loc("-":7:8)\nfunc.func private @g()')
    locations = [str(op.location) for op in ops_named(document.module, "func.func")]
    assert locations == ['loc("-":7:8)', 'loc("in.mlir":2:1)']


def test_an_error_points_into_the_file_despite_explicit_locations():
    text = 'func.func @f() -> i32 {\n  return loc("model.py":90:1)\n}'
    assert refusal(text).startswith("in.mlir:2:3: error: 'func.return' op has 0 operands")


def test_notes_point_into_the_file():
    text = "func.func @f() {\n  %x = arith.constant 1 : i8\n  %x = arith.constant 2 : i8\n}"
    assert refusal(text).splitlines()[1] == "in.mlir:2:3: note: previously defined here"


@pytest.mark.parametrize(
    "text",
    [
        rb'"a.\FF"() : () -> ()',
        rb'func.func private @"\FF"()',
        b'func.func private @"\xe9"()',
        rb'"builtin.module"() <{sym_name = "\FF"}> ({^bb0:}) : () -> ()',
        rb'module attributes {a.b, "a.\FF"} {}',
    ],
)
def test_names_outside_utf8_are_refused(text):
    assert refusal(text, allow_unregistered=True).endswith("error: this name is not UTF-8")


def test_other_strings_may_hold_any_bytes():
    text = rb'module @"\C3\A9" attributes {a.b = ["\FF", "\FE"], a.c = "\FD"} {} loc("mod\E8le.py":1:2)'
    output = written(load(text), locations=True)
    assert rb'@"\C3\A9" attributes {a.b = ["\FF", "\FE"], a.c = "\FD"}' in output
    assert b'loc("mod???le.py":1:2)' in output


@pytest.mark.parametrize(
    ("op", "words"),
    [
        ("mystery.op", ["'mystery.op'", "generic form", "--allow-unregistered-dialect"]),
        ('"mystery.op"() : () -> ()', ["'mystery.op'", "--allow-unregistered-dialect"]),
        ('"enzyme.push"() : () -> ()', ["'enzyme.push'", "--allow-unregistered-dialect"]),
        ("linalg.elemwise_unary", ["'linalg.elemwise_unary'", "--linalg-generalize-named-ops"]),
    ],
)
def test_an_unreadable_op_is_named_with_the_way_out(op, words):
    message = refusal(f"func.func @f() {{\n  {op}\n  return\n}}")
    assert message.startswith("in.mlir:2:3: error:")
    assert all(word in message for word in words)


def test_changed_syntax_gets_the_advice_of_generic_form():
    message = refusal("func.func @f(%m: memref<f32>) {\n  %x = memref.load %m : memref<f32>\n  return\n}")
    assert "'memref.load'" in message
    assert "generic form" in message


def test_unregistered_ops_on_request():
    assert b'"enzyme.push"' in written(load('"enzyme.push"() : () -> ()', allow_unregistered=True))


def test_a_log_of_dumps_names_the_flag():
    message = refusal(BANNER + PLAIN + BANNER + PLAIN)
    assert message.startswith("in.mlir:8:1: error: the file is a log of 2 IR dumps")
    assert "--split-input-file" in message


def test_split_keeps_line_numbers():
    first, second, third = split(f"{PLAIN}// -----\n{PLAIN}// -----\nwrong".encode(), "in.mlir")
    documents = first(), second()
    assert [ops_named(document.module, "arith.addi")[0].location.start_line for document in documents] == [3, 10]
    with pytest.raises(InputError, match=r"in\.mlir:15:1"):
        third()


def test_split_at_banners_but_not_at_rulers():
    log = f"{BANNER}{PLAIN}// ------------\n{BANNER}{PLAIN}"
    assert [written(chunk()).decode() for chunk in split(log.encode(), "in.mlir")] == [PLAIN + "\n"] * 2


def test_verify_finds_a_bad_edit():
    document = load(PLAIN)
    ops_named(document.module, "func.return")[0].erase()
    with pytest.raises(InputError, match=r"in\.mlir:3:10: error: .*terminator"):
        document.verify()


def test_the_text_of_bytecode_is_as_read_and_without_weights():
    weights = f"%w = arith.constant dense<{list(range(1000))}> : tensor<1000xi32>"
    document = load(written(load(f"func.func @f() {{ {weights} return }}"), bytecode=True))
    ops_named(document.module, "arith.constant")[0].erase()
    document.is_edited = True
    assert document.is_bytecode
    assert b"arith.constant dense_resource<__elided__>" in document.text
