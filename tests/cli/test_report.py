"""What `dfx report` writes. How the page behaves is in test_report_browser.py."""

import base64
import hashlib
import json
import re
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path

import pytest

import dfx
from analyses.usage import ResourceUsage, is_resource
from benchmarks import shapes
from dfx.cli import main
from tests.cli.reports import AWKWARD, AWKWARD_NAME, DECODER, KV_DECODE, LOOPS, MARKUP, PLUGIN, write_report

CASES = Path(__file__).parents[1] / "cases"
STREAM_CASES = [path for path in sorted(CASES.glob("refine-usage/*.mlir")) if "// -----" not in path.read_text()]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements = []
        self.feed(path.read_text(encoding="utf-8"))
        self.contents = json.loads(self.find("script", id="contents")["text"])
        self.values = {value["link"]: value for value in self.contents["values"]}

    def handle_starttag(self, tag, attributes):
        self.elements.append({"tag": tag, "text": "", **dict(attributes)})

    def handle_data(self, data):
        if self.elements and not self.elements[-1]["text"]:
            self.elements[-1]["text"] = data

    def find(self, tag, **attributes):
        [found] = [each for each in self.elements if each["tag"] == tag and attributes.items() <= each.items()]
        return found

    def lines(self):
        def text(piece):
            return piece if isinstance(piece, str) else "…" if piece[0] == "cut" else piece[1]

        return {line: "".join(map(text, pieces)) for line, *pieces in self.contents["rows"]}

    def marks(self, role):
        """The line of each mark, and the value that it stands for."""
        pieces = ((line, piece) for line, *pieces in self.contents["rows"] for piece in pieces)
        return [(line, self.contents["values"][p[2]]) for line, p in pieces if isinstance(p, list) and p[0] == role]

    def sections(self, entry):
        def text(piece):
            if isinstance(piece, int):
                return self.contents["strings"][piece]
            values, ops = self.contents["values"], self.contents["ops"]
            return values[piece["value"]]["name"] if "value" in piece else ops[piece["op"]].get("global", "an op")

        return {text(title): ["".join(map(text, line)) for line in lines] for title, *lines in entry["sections"]}

    def chain(self, value, bit):
        hop = value["hops"].get(bit)
        while hop:
            source, verb, _, op, onward = hop
            yield self.contents["values"][source]["name"], self.contents["strings"][verb], op
            hop = onward is not None and self.contents["values"][onward]["hops"][bit]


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
        assert shown["kind"] == state.lifetime
        assert page.contents["usage"]["groups"][shown["group"]]["bits"] == state.answer.labels
        for bit in state.answer:
            steps, chain = facts.why(ResourceUsage, value, bit).steps, list(page.chain(shown, bit.labels[0]))
            for step, (source, verb, op) in zip(steps, chain, strict=True):
                assert (step.text.startswith(source), verb in step.text, step.at.index) == (True, True, op)


@pytest.mark.parametrize("generic", [False, True])
def test_each_name_stands_for_the_value_that_its_op_takes(generic, tmp_path):
    text = dfx.load(KV_DECODE).text(generic=generic)
    program, page = dfx.parse(text), Page(write_report(tmp_path, text))
    assert generic or Counter(value.name for value in program.values())["%arg9"] == 2
    used = {(op.location.line, link_of(program, value)) for op in program.ops() for value in op.operands}
    assert {(line, value["link"]) for line, value in page.marks("use")} == used
    firsts = [value for value in program.values() if not re.search("#[1-9]", value.name)]
    defined = sorted((value.location.line, link_of(program, value)) for value in firsts)
    assert sorted((line, value["link"]) for line, value in page.marks("def")) == defined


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
    uses = [(line, value["link"][3:]) for line, value in Page(write_report(tmp_path, text)).marks("use")]
    assert uses == [(4, "c"), (4, "late"), (4, "a:4"), (4, "m"), (5, "m"), (5, "a:5"), (5, "late")]


def test_bytecode_is_shown_as_a_printing_with_the_same_marks(tmp_path):
    dfx.load(KV_DECODE).save(tmp_path / "kv.mlirbc", bytecode=True)
    assert main(["report", str(tmp_path / "kv.mlirbc"), "-o", str(tmp_path / "kv.html")]) == 0
    printed, written = Page(tmp_path / "kv.html"), Page(write_report(tmp_path, KV_DECODE.read_text()))
    assert len(printed.values) == len(printed.contents["values"])
    for role in ("def", "use"):
        ours, theirs = ([(value["name"], value.get("kind")) for _, value in p.marks(role)] for p in (printed, written))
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
    assert [(line, value["name"]) for line, value in page.marks("use")] == [(text.count("\n"), "%m")]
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
    kinds = {name: page.values[f"@f/{name}"]["kind"] for name in ("out", "table", "either", "scratch")}
    assert kinds == {"out": "argument", "table": "global", "either": "mixed", "scratch": "allocation"}
    either = page.sections(page.values["@f/either"])["Points into"]
    assert sorted(line.split(" at ")[0] for line in either) == ["argument %out", "global @table"]
    assert page.sections(page.values["@f/scratch"])["Escape"] == ["It stays in its region."]
    [copy] = [op for op in ops if op["line"] == 11]
    assert page.sections(copy)["Effects of the op"] == ["read %scratch", "write %kept", "may be undefined"]
    remarks = {ops[remark["op"]]["line"]: remark for remark in page.contents["remarks"]}
    assert (remarks[8]["kind"], remarks[10]["kind"]) == ("hoisted", "stays")
    assert strings[ops[remarks[10]["op"]]["source"]] == "model.py:7:3"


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
    hoisted = [remark for remark in page.contents["remarks"] if remark["kind"] == "hoisted"]
    assert [page.contents["ops"][remark["op"]]["line"] for remark in hoisted] == [4]
    assert [value["name"] for line, value in page.marks("use") if line == 2] == ["%x", "%dx"]


@pytest.mark.parametrize("compiler", ["iree", "dfx"])
def test_a_models_timeline_has_the_figures_of_dfx_memory(compiler, tmp_path, capfd):
    flags = [f"--compiler={compiler}"]
    page = Page(write_report(tmp_path, DECODER.read_text(), flags=flags, timeline=True))
    assert main(["memory", str(DECODER), "--json", *flags]) == 0
    [figures], [timeline] = json.loads(capfd.readouterr().out), page.contents["timelines"]
    peak = timeline["peak"]
    assert peak["bytes"] == figures["peak_bytes"] == timeline["steps"][peak["step"]][0]
    assert sum(copy["bytes"] * copy["count"] for copy in timeline["copies"]) == figures["copied_bytes"]
    largest = max(timeline["buffers"], key=lambda buffer: buffer["bytes"])
    assert "decoder.py:" in page.contents["strings"][largest["source"]]
    assert "stream." in page.lines()[page.contents["ops"][largest["op"]]["line"]]


def test_the_timeline_of_ir_leads_to_the_users_own_ops(tmp_path):
    page = Page(write_report(tmp_path, KV_DECODE.read_text(), timeline=True))
    [timeline] = page.contents["timelines"]
    caches = [copy for copy in timeline["copies"] if copy["bytes"] == 768]
    assert len(caches) == 2
    assert all(copy["count"] is None for copy in caches)
    assert all("stream.async." in page.lines()[page.contents["ops"][copy["op"]]["line"]] for copy in caches)


def test_dynamic_sizes_are_drawn_with_a_stated_value_unless_given(tmp_path):
    model = """func.func @f(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
      %y = arith.addf %x, %x : tensor<?x4xf32>
      return %y : tensor<?x4xf32>
    }"""
    for flags, rows, notes in (([], 32, 1), (["--shape=0=8x4"], 8, 0)):
        [timeline] = Page(write_report(tmp_path, model, flags=flags, timeline=True)).contents["timelines"]
        assert (timeline["peak"]["bytes"], len(timeline["notes"])) == (rows * 16, notes)


def test_a_plugin_leaves_a_model_its_timeline(tmp_path):
    (plugin := tmp_path / "plugin.py").write_text(PLUGIN)
    page = Page(write_report(tmp_path, DECODER.read_text(), flags=[f"--plugin={plugin}"], timeline=True))
    assert len(page.contents["timelines"]) == 1
    assert any("sections" in value for value in page.contents["values"])


def test_users_text_adds_no_element(tmp_path):
    plain = Page(write_report(tmp_path, LOOPS))
    page = Page(write_report(tmp_path, AWKWARD, AWKWARD_NAME))
    assert [each["tag"] for each in page.elements] == [each["tag"] for each in plain.elements]
    assert not re.search("[<\u2028]", page.find("script", id="contents")["text"])
    assert page.find("title")["text"].startswith("<b a='\"'>&amp;$data\\u2028.mlir")
    assert page.lines()[1] == f'// {MARKUP} " \\u2028 \\u202e é \\xff %x }}'
    assert [(line, value["name"]) for line, value in page.marks("def") + page.marks("use")] == [(3, "%x"), (4, "%x")]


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
    assert {"unsolved", "unknown"} & {value.get("kind") for value in Page(tmp_path / "report.html").values.values()}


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
