"""The charts that `dfx report` writes: their figures, and the ops that they lead to."""

import json
import re
from pathlib import Path

import pytest

import dfx
import dfx.device
from analyses.footprint import load_timeline
from dfx.cli import main
from dfx.cli._report import _contents, _plans
from dfx.cli._report._timeline import _scale
from dfx.ir._tags import host_ops, tagged_text, tags_of
from dfx.toolchain import CompileError
from tests.cli.reports import (
    DECODER,
    KV_DECODE,
    TWO_DYNAMIC_FUNCTIONS,
    Page,
    doubled,
    layered,
    lowered,
    sliced,
    write_report,
)
from tests.device.test_process import STATE

MEMORY = Path(__file__).parents[1] / "cases" / "memory"


def page_of(folder, text, *flags):
    return Page(write_report(folder, text, flags=flags, timeline=True))


def line_of(page, item):
    return page.contents["ops"][item["op"]]["line"]


@pytest.mark.parametrize("first", ["iree", "dfx"])
def test_each_plan_has_the_figures_of_dfx_memory_and_its_own_ir(first, tmp_path, capfd):
    path = write_report(tmp_path, DECODER.read_text(), flags=[f"--compiler={first}"], timeline=True)
    for number, compiler in enumerate(("iree", "dfx")):
        page = Page(path, number)
        assert main(["memory", str(DECODER), "--json", f"--compiler={compiler}"]) == 0
        [figures], chart = json.loads(capfd.readouterr().out), page.charts(compiler)["@main"]
        peak = chart["peak"]
        assert page.whole["first_plan"] == first
        assert peak["bytes"] == figures["peak_bytes"] == chart["steps"][peak["step"]][0]
        assert sum(copy["bytes"] * copy["count"] for copy in chart["copies"]) == figures["copied_bytes"]
        assert all("stream.cmd.copy" in page.lines()[line_of(page, copy)] for copy in chart["copies"])
        assert "decoder.py:" in page.text(max(chart["buffers"], key=lambda buffer: buffer["bytes"])["source"])


def test_the_write_backs_of_all_caches_share_a_row_and_have_the_line_of_their_result(tmp_path):
    page = page_of(tmp_path, DECODER.read_text())
    last = page.charts()["@main"]["copies"][-2:]
    assert last[0]["family"] == last[1]["family"]
    assert page.text(last[0]["source"]) == "decoder.py:14"


def test_the_rows_at_the_peak_add_up_to_it(tmp_path):
    page = page_of(tmp_path, DECODER.read_text())
    chart = page.charts()["@main"]
    assert len(chart["live"]) == 9
    assert page.text(chart["idle"]) == f"{chart['peak']['bytes'] - sum(each['bytes'] for each in chart['live'])} B"


def test_a_budget_is_a_third_plan_and_the_one_that_the_page_opens_with(tmp_path, capfd):
    page = Page(write_report(tmp_path, DECODER.read_text(), flags=["--budget-peak=1MiB"], timeline=True), 2)
    assert [plan["label"] for plan in page.whole["plans"]] == ["iree-compile", "dfx compile", "--max-peak=1.0MiB"]
    assert page.charts(page.whole["first_plan"])["@main"]["peak"]["bytes"] <= 1 << 20
    assert main(["report", str(DECODER), "--budget-peak=1", "-o", "-"]) == 1
    assert "@main does not fit in 1 B" in capfd.readouterr().err


@pytest.mark.parametrize(("asked_for", "other"), [("iree", "dfx"), ("dfx", "iree")])
def test_large_ir_gets_only_the_plan_that_was_asked_for(asked_for, other, tmp_path, monkeypatch):
    monkeypatch.setattr(_contents, "_MOST_OPS_FOR_ALL_PLANS", 100)
    page = page_of(tmp_path, KV_DECODE.read_text(), f"--compiler={asked_for}")
    assert list(page.charts(asked_for)) == ["@main"]
    [untried] = [plan for plan in page.whole["plans"] if plan["name"] == other]
    assert untried["failure"].endswith(f"Ask for it with --compiler={other}.")


def test_a_plan_that_cannot_be_made_says_why(tmp_path):
    scheduled = dfx.device.memory(DECODER).program.text(locations=True)
    page = page_of(tmp_path, scheduled)
    assert "IREE has placed the copies of this IR already" in page.whole["plans"][1]["failure"]
    copies = page.charts()["@main"]["copies"]
    assert [line_of(page, copy) for copy in copies] == [n for n, text in page.lines().items() if "cmd.copy" in text]


@pytest.mark.parametrize(("outcome", "has_ours"), [("failed", True), ("was ended by signal 24", False)])
def test_ir_that_iree_fails_on_keeps_our_plan_unless_time_ran_out(outcome, has_ours, tmp_path, monkeypatch):
    with_saving = _plans.with_saving

    def failing(model, compiler, *settings, **options):
        if compiler == "iree":
            raise CompileError(f"iree-opt {outcome}", None, "")
        return with_saving(model, compiler, *settings, **options)

    monkeypatch.setattr(_plans, "with_saving", failing)
    theirs, ours = page_of(tmp_path, KV_DECODE.read_text()).whole["plans"]
    assert (theirs["failure"], bool(ours["charts"])) == (f"iree-opt {outcome}", has_ours)
    assert main(["report", str(DECODER), "-o", str(tmp_path / "model.html")]) == 1


def test_a_line_of_the_model_that_runs_twice_leads_to_each_of_its_ops(tmp_path):
    page = page_of(tmp_path, lowered(tmp_path, DECODER))
    chart, lines = page.charts()["@main"], page.lines()
    in_the_loop = [copy for copy in chart["copies"] if (copy["bytes"], copy["count"]) == (256 * 1024, 16)]
    transfers = [line for line, text in lines.items() if re.search(r"async\.transfer %arg.*%c262144", text)]
    assert [line_of(page, copy) for copy in in_the_loop] == transfers
    assert {page.text(copy["source"]) for copy in in_the_loop} == {"decoder.py:14"}
    for plan in ("iree", "dfx"):
        buffers = page.charts(plan)["@main"]["buffers"]
        turned = [each for each in buffers if "shape" in each and page.text(each["shape"]) == "64x1024xf32"]
        transposes = [line for line, text in lines.items() if re.search("async.dispatch.*transpose", text)]
        assert sorted(line_of(page, each) for each in turned) == transposes


def test_the_timeline_of_ir_without_locations_leads_to_the_users_own_ops(tmp_path):
    page = page_of(tmp_path, KV_DECODE.read_text())
    caches = [copy for copy in page.charts()["@main"]["copies"] if copy["bytes"] == 768]
    assert len({copy["op"] for copy in caches}) == 2
    assert all(copy["count"] is None and "source" not in copy for copy in caches)
    assert all("stream.async.transfer" in page.lines()[line_of(page, copy)] for copy in caches)


def test_tags_tell_ops_of_one_location_apart_and_keep_their_sources(tmp_path):
    program = dfx.parse(lowered(tmp_path, DECODER))
    tagged = dfx.parse(tagged_text(program))
    assert [tags_of(op) for op in tagged.ops()] == [[number] for number in range(len(host_ops(program)))]
    assert [(op.source, op.provenance) for op in tagged.ops()] == [(op.source, op.provenance) for op in program.ops()]


def test_each_dynamic_function_is_drawn_with_a_stated_shape(tmp_path):
    page = page_of(tmp_path, TWO_DYNAMIC_FUNCTIONS)
    for chart, width in zip(page.charts().values(), (4, 8), strict=True):
        assert [buffer["bytes"] for buffer in chart["buffers"]] == [chart["peak"]["bytes"]] == [32 * width * 4]
        assert page.text(chart["shapes"]) == f"argument 0 is 32x{width} (assumed)"
        assert page.text(chart["headline"]).endswith("with 32 for each dynamic dimension")
        assert "stream.cmd.dispatch" in page.lines()[line_of(page, chart["buffers"][0])]


def test_a_given_shape_is_stated_and_leaves_other_functions_their_stand_in(tmp_path):
    page = page_of(tmp_path, TWO_DYNAMIC_FUNCTIONS, "--shape=0=8x4")
    found = [(chart["peak"]["bytes"], page.text(chart["shapes"])) for chart in page.charts().values()]
    assert found == [(128, "argument 0 is 8x4 (from --shape)"), (1024, "argument 0 is 32x8 (assumed)")]


def test_a_stand_in_is_not_written_into_the_listed_ir(tmp_path):
    page = page_of(tmp_path, TWO_DYNAMIC_FUNCTIONS)
    read = [page.values[each["link"]] for _, each in page.mentions("use")]
    assert any(page.text(page.contents["ops"][each["op"]]["name"]) == "hal.buffer_view.dim" for each in read)


@pytest.mark.parametrize("dropped", [32, 100])
def test_a_stand_in_is_large_enough_for_every_size(dropped, tmp_path):
    page = page_of(tmp_path, sliced(dropped))
    chart = page.charts()["@f"]
    assert (chart["peak"]["bytes"], page.text(chart["shapes"])) == (
        (128 - dropped) * 256,
        "argument 0 is 128x64 (assumed)",
    )


def test_a_stand_in_keeps_to_a_declared_bound(tmp_path):
    page = page_of(tmp_path, (MEMORY / "declared-bound.mlir").read_text().replace("max_val = 128", "max_val = 10"))
    assert page.text(page.charts()["@main"]["shapes"]) == "argument 0 is 8x64 (assumed)"


@pytest.mark.parametrize(
    ("rows", "flags", "problem"), [(100, ["--shape=0=4x64"], "negative size"), (10**6, [], "Give them with --shape")]
)
def test_sizes_that_cannot_be_drawn_say_so(rows, flags, problem, tmp_path):
    page = page_of(tmp_path, sliced(rows), *flags)
    chart = page.charts()["@f"]
    assert chart["peak"]["bytes"] is None
    assert problem in page.text(chart["problem"])
    assert not [text for text in page.contents["strings"] if re.search(r"(^| )-[\d.]+ (Ki)?B", text)]


def test_a_long_formula_is_given_whole_and_no_flag_of_another_command_is_advised(tmp_path, capfd):
    types = [f"tensor<?x?x{width}xf32>" for width in (3, 5, 7, 9, 11)]
    sums = "".join(f"%y{n} = arith.addf %x{n}, %x{n} : {each}\n" for n, each in enumerate(types))
    arguments, listed = ", ".join(f"%x{n}: {each}" for n, each in enumerate(types)), ", ".join(types)
    model = f"func.func @f({arguments}) -> ({listed}) {{ {sums} return %y0, %y1, %y2, %y3, %y4 : {listed} }}"
    page = page_of(tmp_path, model)
    assert main(["memory", str(tmp_path / "input.mlir")]) == 0
    assert "--json" in capfd.readouterr().out
    assert not [text for text in page.contents["strings"] if "--json" in text]
    formula = dfx.device.memory(tmp_path / "input.mlir")["@f"].peak.formula
    assert any(formula in page.text(note) for note in page.charts()["@f"]["notes"])


def test_an_unknown_size_is_not_drawn_as_zero(tmp_path):
    page = page_of(tmp_path, (MEMORY / "unknown-size-blames-its-line.mlir").read_text())
    chart = page.charts()["@main"]
    assert None in [allocated for allocated, *_ in chart["steps"]]
    assert (chart["peak"]["bytes"], page.text(chart["peak"]["size"]), page.text(chart["idle"])) == (
        None,
        "unknown",
        "unknown",
    )
    assert chart["scales"][0]["top"] > sum(buffer["bytes"] or 0 for buffer in chart["buffers"])


def test_sizes_round_as_in_dfx_memory(tmp_path, capfd):
    page = page_of(tmp_path, doubled(2_359_296))
    assert main(["memory", str(tmp_path / "input.mlir")]) == 0
    assert capfd.readouterr().out.startswith(f"@f: {page.text(page.charts()['@f']['headline'])}\n")
    assert page.tables()["Largest buffers"][0][1] == "2.2 MiB"


@pytest.mark.parametrize("top", [0, 1, 2, 3, 5, 1023, 1025, 2_359_296, 5 * 2**30 - 1])
def test_no_two_ticks_read_the_same(top):
    ticks = _scale(top)["ticks"]
    assert len({text for _, text in ticks}) == len(ticks) in range(min(top + 1, 3), 6)
    assert ticks[-1][0] <= top


@pytest.mark.parametrize("case", ["peak-while-loading", "scratch-of-an-initializer", "unknown-size-blames-its-line"])
def test_loading_has_the_peak_of_dfx_memory_and_ends_with_what_stays(case):
    report = dfx.device.memory(MEMORY / f"{case}.mlir")
    process, loading = report[0].process, load_timeline(dfx.Facts(report.program))
    assert loading.steps[loading.peak_step].allocated == process.load_peak
    assert max(step.allocated.number for step in loading.steps) == process.load_peak.number
    assert loading.steps[-1].allocated == loading.steps[-1].in_use == process.derived


def test_thirty_layers_fold_into_a_few_rows_in_a_call_and_in_loading(tmp_path, capfd):
    page = page_of(tmp_path, layered(30))
    call, loading = page.charts().values()
    assert [label for _, _, label, _ in call["blocks"]] == [str(number) for number in range(30)]
    assert page.text(call["layers"][0][-1]).endswith("_projection (30 layers)")
    assert loading["peak"]["bytes"] == 60 * 256 * 64 * 4
    for chart in (call, loading):
        assert (len(chart["buffers"]), len({buffer["family"] for buffer in chart["buffers"]})) == (60, 2)
    assert capfd.readouterr().err == ""


def test_a_model_with_nothing_to_load_has_no_chart_of_it(tmp_path):
    assert list(page_of(tmp_path, doubled(64)).charts()) == ["@f"]


def test_a_models_own_ops_need_no_rows(tmp_path, capfd):
    page = page_of(tmp_path, (MEMORY / "declared-bound.mlir").read_text())
    assert (list(page.charts()), capfd.readouterr().err) == (["@main"], "")


def test_dynamic_state_is_not_called_static_and_takes_a_bound(tmp_path):
    page = page_of(tmp_path, STATE, "--bound=1000")
    chart = page.charts()["@get"]
    assert (page.text(chart["shapes"]), page.text(chart["peak"]["size"])) == ("dynamic shapes", "at most 7.8 KiB")
