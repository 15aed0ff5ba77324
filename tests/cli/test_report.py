"""What `dfx report` writes. Its charts are in test_report_timeline.py, and its behaviour in test_report_browser.py."""

import base64
import hashlib
import re
from collections import Counter
from pathlib import Path

import pytest

import dfx
from analyses.usage import ResourceUsage, is_resource
from benchmarks import shapes
from dfx.cli import main
from tests.cli.reports import (
    AWKWARD,
    AWKWARD_NAME,
    DECODER,
    FREES,
    KV_DECODE,
    LOOPS,
    MARKUP,
    PLUGIN,
    Page,
    write_report,
)

CASES = Path(__file__).parents[1] / "cases"
STREAM_CASES = [path for path in sorted(CASES.glob("refine-usage/*.mlir")) if "// -----" not in path.read_text()]


def link_of(program, value):
    return f"{program.function_name(value.function)}/{program.spelling(value)[1:]}"


@pytest.mark.parametrize("path", [KV_DECODE, *STREAM_CASES], ids=lambda path: path.stem)
def test_the_page_has_the_text_and_the_answers_of_why(path, tmp_path):
    page = Page(write_report(tmp_path, path.read_text()))
    assert list(page.lines().values()) == path.read_text().splitlines()
    program = dfx.load(path)
    facts = dfx.solve(program)
    for value in filter(is_resource, program.values()):
        shown, state = page.values[link_of(program, value)], facts.state(ResourceUsage, value)
        assert page.words(shown) == [state.lifetime]
        labels = {page.text(section[4]) for section in shown["sections"] if len(section) > 4}
        assert labels - {""} == set(state.answer.labels)
        for bit in state.answer:
            steps, chain = facts.why(ResourceUsage, value, bit).steps, page.chain(shown, bit.labels[0])
            for step, (text, op) in zip(steps, chain, strict=True):
                assert (re.sub(r"(%\S+) of @\S+", r"\1", step.text), step.at.index) == (
                    text,
                    op,
                )


@pytest.mark.parametrize("generic", [False, True])
def test_each_name_stands_for_the_value_that_its_op_takes(generic, tmp_path):
    text = dfx.load(KV_DECODE).text(generic=generic)
    program, page = dfx.parse(text), Page(write_report(tmp_path, text))
    assert generic or Counter(value.name for value in program.values())["%arg9"] == 2
    used = {(op.location.line, link_of(program, value)) for op in program.ops() for value in op.operands}
    assert {(line, value["link"]) for line, value in page.mentions("use")} == used
    firsts = [value for value in program.values() if not re.search("#[1-9]", value.name)]
    defined = sorted((value.location.line, link_of(program, value)) for value in firsts)
    assert sorted((line, value["link"]) for line, value in page.mentions("def")) == defined


def test_equal_names_on_one_line_and_a_use_before_its_definition(tmp_path):
    text = """func.func @f(%c: i1, %m: memref<f32>) {
      cf.br ^second
    ^first:
      scf.if %c { %a = memref.load %late[] : memref<f32> memref.store %a, %m[] : memref<f32> } else {
        %a = memref.load %m[] : memref<f32> memref.store %a#0, %late[] : memref<f32> }  // %a
      return
    ^second:
      %late = memref.alloc() : memref<f32>
      cf.br ^first
    }"""
    uses = [(line, value["link"][3:]) for line, value in Page(write_report(tmp_path, text)).mentions("use")]
    assert uses == [(4, "c"), (4, "late"), (4, "a:4"), (4, "m"), (5, "m"), (5, "a:5"), (5, "late")]


def test_bytecode_is_shown_as_a_printing_with_the_same_marks(tmp_path):
    dfx.load(KV_DECODE).save(tmp_path / "kv.mlirbc", bytecode=True)
    assert main(["report", str(tmp_path / "kv.mlirbc"), "-o", str(tmp_path / "kv.html")]) == 0
    printed, written = Page(tmp_path / "kv.html"), Page(write_report(tmp_path, KV_DECODE.read_text()))
    assert len(printed.values) == len(printed.contents["values"])
    for role in ("def", "use"):
        ours, theirs = ([(value["name"], p.words(value)) for _, value in p.mentions(role)] for p in (printed, written))
        assert ours == theirs


def test_executables_and_aliases_start_folded(tmp_path):
    page = Page(write_report(tmp_path, KV_DECODE.read_text()))
    lines, (aliases, *executables) = page.lines(), page.contents["folds"]
    assert aliases == [1, 7]
    assert len(executables) == KV_DECODE.read_text().count("stream.executable private")
    assert {(lines[first][:19], lines[last]) for first, last in executables} == {("  stream.executable", "  }")}


@pytest.mark.parametrize(
    "constant",
    [
        f'dense<"0x{"0102" * 500_000}"> : tensor<1000000xi8>',
        "dense<[" + ",\n".join(map(str, range(100_000))) + "]> : tensor<100000xi32>",
        "[" + ", ".join(map(str, range(100_000))) + "]",
        '"x' + "é" * 500_000 + '"',
    ],
    ids=["hexadecimal", "many lines", "array", "string"],
)
def test_a_giant_constant_is_cut_and_the_lines_keep_their_numbers(constant, tmp_path):
    text = (
        f"func.func @f(%m: memref<f32>) attributes {{weights = {constant}}} {{\n%x = memref.load %m[] : memref<f32>\n"
    )
    path = write_report(tmp_path, text + "return }")
    page = Page(path)
    assert len(page.find("script", id="contents")["text"]) < 10_000
    assert [(line, value["name"]) for line, value in page.mentions("use")] == [(text.count("\n"), "%m")]
    assert "".join(page.lines().values()).count("…") == 1
    assert "\\x" not in page.lines()[1]


def test_the_page_grows_with_the_length_of_a_chain_not_with_its_square(tmp_path):
    sizes = [write_report(tmp_path, shapes.generate("tied", links)).stat().st_size for links in (500, 2000)]
    assert sizes[1] < 4.2 * sizes[0]
    page = Page(tmp_path / "report.html")
    assert len(list(page.chain(page.values["@main/v0"], "external"))) == 2002


def test_memrefs_have_targets_effects_and_remarks(tmp_path):
    page = Page(write_report(tmp_path, LOOPS))
    ops, strings = page.contents["ops"], page.contents["strings"]
    kinds = {name: page.words(page.values[f"@f/{name}"])[0] for name in ("out", "table", "either", "scratch")}
    assert kinds == {"out": "argument", "table": "global", "either": "mixed", "scratch": "allocation"}
    either = page.sections(page.values["@f/either"])["Points into"]
    assert sorted(line.split(" at ")[0] for line in either) == ["argument %out", "global @table"]
    assert page.sections(page.values["@f/scratch"])["Escape"] == ["It stays in its region."]
    [copy] = [op for op in ops if op["line"] == 11]
    assert page.sections(copy)["Effects of the op"] == ["read %scratch", "write %kept", "may be undefined"]
    assert (page.words(page.op_on(8)), page.words(page.op_on(10))[-1]) == (["hoisted"], "stays")
    assert strings[page.op_on(10)["source"]] == "model.py:7:3"
    assert [row[0] for row in page.tables()["Hoisting: 1 to move, 1 to stay"]] == ["hoisted", "stays"]
    assert page.sections(page.op_on(7))["Hoisting that it decides"][0].startswith("hoisted line 8 of 32 bytes moves")


def test_a_plugins_elements_show_even_where_no_built_in_has_anything_to_say(tmp_path):
    (tmp_path / "plugin.py").write_text(PLUGIN)
    text = "func.func @f(%i: index, %x: f32) { return }"
    page = Page(write_report(tmp_path, text, flags=["--plugin", str(tmp_path / "plugin.py")]))
    assert [page.sections(page.values[f"@f/{name}"]) for name in "ix"] == [{"is index": ["yes"]}, {"is index": ["no"]}]


def test_an_enzyme_region_without_memrefs_gets_its_remarks(tmp_path):
    text = """func.func @f(%x: f32, %dx: f32, %k: f32) -> f32 {
      %grad = enzyme.fwddiff_region(%x, %dx) {
      ^bb0(%a: f32):
        %square = arith.mulf %k, %k : f32
        %r = arith.mulf %a, %square : f32
        enzyme.yield %r : f32
      } <{activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]}>
        : (f32, f32) -> f32
      return %grad : f32
    }"""
    page = Page(write_report(tmp_path, text))
    assert [op["line"] for op in page.contents["ops"] if "hoisted" in page.words(op)] == [4]
    assert [value["name"] for line, value in page.mentions("use") if line == 2] == ["%x", "%dx"]


def test_a_use_after_free_has_a_mark_a_row_and_a_path(tmp_path):
    page = Page(write_report(tmp_path, (FREES / "free-if-result-inside-loop.mlir").read_text()))
    use, ops = page.op_on(18), page.contents["ops"]
    assert page.words(use) == ["use after free"]
    assert page.tables()["Memory faults"] == [["use after free", "line 18", "%made is used after it is freed: line 17"]]
    assert [ops[op]["line"] for _, op in page.chain(use, "Use after free")] == [10, 12, 17, 18]
    assert page.sections(use)["Pointers that the op takes"] == ["%made is freed by line 17"]
    assert page.sections(page.op_on(17))["A fault follows from this op"] == ["use after free at line 18"]


@pytest.mark.parametrize(
    ("case", "faults"),
    [
        ("free-twice-through-call", {"double free"}),
        ("free-of-what-is-not-heap", {"invalid free"}),
        ("leak-on-every-turn", {"leak"}),
        ("stack-buffer-outlives-its-scope", {"use after free"}),
        ("freed-on-the-last-trip", {"possible double free", "possible leak"}),
        ("free-retained-false-alarm", set()),
    ],
)
def test_each_kind_of_fault_shows_by_default_with_its_path(case, faults, tmp_path):
    page = Page(write_report(tmp_path, (FREES / f"{case}.mlir").read_text()))
    assert {row[0] for row in page.tables()["Memory faults"]} == faults
    for word in faults:
        marked = next(op for op in page.contents["ops"] if word in page.words(op))
        assert len(list(page.chain(marked, word.capitalize()))) >= 2


def test_a_double_free_is_not_called_a_use(tmp_path):
    page = Page(write_report(tmp_path, (FREES / "free-twice-through-call.mlir").read_text()))
    assert {"is freed again after it is freed" in row[2] for row in page.tables()["Memory faults"]} == {True}


def test_faults_that_a_budget_hides_are_not_shown_as_none(tmp_path):
    page = Page(write_report(tmp_path, (FREES / "free-twice-through-call.mlir").read_text(), flags=["--budget=0"]))
    assert "undecided" in {row[0] for row in page.tables()["Memory faults"]}


def test_the_summary_of_usage(tmp_path):
    tables = Page(write_report(tmp_path, KV_DECODE.read_text())).tables()
    assert tables["Buffers by lifetime"][0] == ["external", "14", "7.4 KiB"]
    assert tables["Largest buffers"][0] == [
        "%0",
        "1.2 KiB",
        "tensor.import",
    ]  # 1,280 bytes: a tie goes to the even digit
    assert ["%16 → %17", "1 B", "the host reads or writes it "] in tables["Copies that will remain"]


def test_a_large_storage_group_is_stored_once(tmp_path):
    page = Page(write_report(tmp_path, shapes.generate("tied", 300)))
    assert sum(len(line) > 300 for body in page.contents["bodies"] for line in body) == 1


def test_the_viewer_names_no_analysis(tmp_path):
    page = Page(write_report(tmp_path, LOOPS))
    viewer = page.find("script", type="module")["text"] + page.find("style")["text"]
    assert not re.search("usage|lifetime|transient|hoist|ownership|leak", viewer, re.IGNORECASE)


def test_a_plugin_has_all_that_the_built_in_analyses_have(tmp_path):
    (plugin := tmp_path / "plugin.py").write_text(PLUGIN)
    page = Page(write_report(tmp_path, LOOPS, flags=[f"--plugin={plugin}"]))
    assert page.tables()[f"Frees {MARKUP}"] == [["row current", "line 12", "2.2 MiB", MARKUP]]
    assert [text for text, _ in page.chain(page.op_on(12), MARKUP)] == ["%scratch is made", MARKUP]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ("subject=3", "the subject of an Annotation is a value or an op, and not 3"),
        ("subject=facts.program.module, mark=dfx.Mark('x', 'y', 'z', 'row')", "the colour of a Mark is one of violet"),
    ],
)
def test_a_wrong_annotation_is_blamed_on_its_element(fields, message, tmp_path, capfd):
    (plugin := tmp_path / "plugin.py").write_text(
        "import dfx, dfx.solver\n"
        "class Wrong(dfx.OpElement):\n"
        "    lattice = dfx.solver.Boolean()\n"
        f"    annotations = classmethod(lambda cls, facts: [dfx.Annotation(title='t', {fields})])\n"
    )
    assert main(["report", str(FREES / "stack-or-heap.mlir"), f"--plugin={plugin}", "-o", "-"]) == 1
    assert re.search(f"in Wrong: .*{message}", capfd.readouterr().err)


def test_a_plugin_leaves_a_model_its_timeline(tmp_path):
    (plugin := tmp_path / "plugin.py").write_text(PLUGIN)
    page = Page(write_report(tmp_path, DECODER.read_text(), flags=[f"--plugin={plugin}"], timeline=True))
    assert list(page.charts()) == ["@main"]
    assert any("is index" in page.sections(value) for value in page.contents["values"] if "sections" in value)


def test_users_text_adds_no_element(tmp_path):
    plain = Page(write_report(tmp_path, LOOPS))
    page = Page(write_report(tmp_path, AWKWARD, AWKWARD_NAME))
    assert [each["tag"] for each in page.elements] == [each["tag"] for each in plain.elements]
    assert not re.search("[<\u2028]", page.find("script", id="contents")["text"])
    assert page.find("title")["text"].startswith("<b a='\"'>&amp;$data\\u2028.mlir")
    assert page.lines()[1] == f'// {MARKUP} " \\u2028 \\u202e é \\xff %x }}'
    assert [(line, value["name"]) for line, value in page.mentions("def") + page.mentions("use")] == [
        (3, "%x"),
        (4, "%x"),
    ]


def test_the_policy_allows_the_pages_own_code_and_nothing_else(tmp_path):
    page = Page(write_report(tmp_path, LOOPS))
    policy = page.find("meta", **{"http-equiv": "Content-Security-Policy"})["content"]
    sources = dict(directive.split(" ", 1) for directive in policy.split("; "))
    assert sources["default-src"] == "'none'"
    for directive, code in (("script-src", page.find("script", type="module")), ("style-src", page.find("style"))):
        digest = base64.b64encode(hashlib.sha256(code["text"].encode()).digest()).decode()
        assert sources[directive] == f"'sha256-{digest}'"
    assert not [each for each in page.elements if {"src", "href"} & each.keys()]


def test_standard_output_gets_the_same_page_and_nothing_else_is_printed(tmp_path, capfdbinary):
    page = write_report(tmp_path, LOOPS)
    assert main(["report", str(tmp_path / "input.mlir"), "-o", "-"]) == 0
    assert capfdbinary.readouterr() == (page.read_bytes(), b"")


@pytest.mark.parametrize("text", [KV_DECODE.read_text(), LOOPS], ids=["stream", "memref"])
def test_a_budget_that_runs_out_gives_pessimistic_answers(text, tmp_path):
    (tmp_path / "input.mlir").write_text(text)
    assert main(["report", str(tmp_path / "input.mlir"), "--budget=0", "-o", str(tmp_path / "report.html")]) == 0
    page = Page(tmp_path / "report.html")
    assert {"unsolved", "unknown"} & {word for value in page.values.values() for word in page.words(value)}


@pytest.mark.parametrize(
    ("text", "output", "message"),
    [
        ("", "old.html", "this file has no functions"),
        ("func.func @f(", "old.html", "input.mlir:1:"),
        (LOOPS, "input.mlir", "the page would replace the program"),
        (LOOPS, "missing/new.html", "cannot write the file"),
    ],
    ids=["empty", "malformed", "same file", "no folder"],
)
def test_a_refusal_changes_no_file(text, output, message, tmp_path, capfd):
    files = {"input.mlir": text, "old.html": "old"}
    for name, contents in files.items():
        (tmp_path / name).write_text(contents)
    assert main(["report", str(tmp_path / "input.mlir"), "-o", str(tmp_path / output)]) == 1
    assert message in capfd.readouterr().err
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == files
