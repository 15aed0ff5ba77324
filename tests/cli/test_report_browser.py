"""The page of `dfx report` in Chromium, opened from a file."""

import shutil
from pathlib import Path

import pytest

from benchmarks import shapes
from tests.cli.reports import AWKWARD, AWKWARD_NAME, DECODER, KV_DECODE, LOOPS, MARKUP, PLUGIN, write_report

pytestmark = pytest.mark.peers

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*QUIET, "--disable-sync"])


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    return expect


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a program's report. The test fails if the page logs an error or asks for anything but itself."""
    complaints, pages = [], []

    def visit(text=None, fragment="", name="input.mlir", width=1400, height=850, flags=(), timeline=False, **options):
        address = write_report(tmp_path, text or KV_DECODE.read_text(), name, flags, timeline).as_uri()
        page = browser.new_page(viewport={"width": width, "height": height}, **options)
        pages.append(page)
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("request", lambda request: request.url.startswith(address) or complaints.append(request.url))
        page.goto(address + fragment)
        return page

    yield visit
    for page in pages:
        page.close()
    assert complaints == []


def row(page, line):
    return page.locator(f'.row[data-line="{line}"]')


def section(page, title):
    return page.locator("#panel section", has=page.get_by_role("heading", name=title))


def test_the_timeline_leads_from_a_buffer_and_a_copy_to_their_lines(visit, expect):
    page = visit(DECODER.read_text(), timeline=True)
    expect(page.locator("#chart .peak-label")).to_have_text("peak 1.3 MiB")
    page.locator("#chart a", has=page.locator(".buffer")).first.click()
    expect(page.locator("#panel h2")).to_have_text("A buffer")
    expect(page.locator("#panel")).to_contain_text("decoder.py:")
    expect(page.locator("#chart .selected")).to_have_count(1)
    page.locator("#charts .card", has_text="Copies").get_by_role("link").first.click()
    expect(section(page, "Cause")).to_be_visible()
    expect(page.locator(".row.current")).to_contain_text("stream.cmd.copy")
    page.go_back()
    expect(page.locator("#panel h2")).to_have_text("A buffer")


def test_a_click_on_a_use_explains_the_value(visit, expect):
    page = visit(fragment="#L434")
    row(page, 434).locator(".use", has_text="%47").first.click()
    expect(page.locator("#panel h2 code")).to_have_text("%47")
    expect(page.locator(".bit[aria-current]")).to_have_text("external")
    expect(page.locator(".chain li > div")).to_have_text(
        [
            "%47 is tied to %48",
            "%48 is passed on to %30#1",
            "%30#1 is passed on to %19#0",
            "%19#0 is cast to %20",
            "%20 is exported",
        ]
    )
    expect(section(page, "Storage group of 7").locator("a")).to_have_count(7)
    expect(page.locator("#listing .selected")).to_have_count(3)
    expect(row(page, 434)).to_have_class("row current")
    page.locator(".bit", has_text="dispatch_write").click()
    expect(section(page, "Why dispatch_write").locator("li > div").last).to_contain_text("gets dispatch_write")


def test_links_survive_reloading_and_history_retraces_them(visit, expect):
    page = visit(fragment="#@main/47")
    title = page.locator("#panel h2 code")
    page.locator(".chain .site a").last.click()
    expect(row(page, 462)).to_be_in_viewport()
    expect(title).to_have_text("%47")
    page.locator(".chain .value", has_text="%30#1").first.click()
    expect(title).to_have_text("%30#1")
    page.go_back()
    expect(row(page, 462)).to_have_class("row current")
    page.go_back()
    expect(row(page, 433)).to_be_in_viewport()
    page.go_forward()
    page.go_forward()
    page.reload()
    expect(title).to_have_text("%30#1")


@pytest.mark.parametrize("fragment", ["#@main/none", "#%E0%A4", "#L99999&at=x"])
def test_a_stale_link_says_so(fragment, visit, expect):
    title = visit(fragment=fragment, width=400).locator("#panel h2")
    expect(title).to_have_text("This link names nothing here")
    expect(title).to_be_in_viewport()


def test_a_link_takes_the_names_that_why_takes(visit, expect):
    expect(visit(fragment="#@main/47:433").locator("#panel h2 code")).to_have_text("%47")
    expect(visit(fragment="#@main/stream.async.load:422").locator("#panel h2")).to_have_text("Line 422")
    page = visit(fragment="#@main/arg9")
    expect(page.locator("#panel h2")).to_have_text("This link could mean 2 things")
    page.locator("#panel li a").last.click()
    expect(page.locator("#panel h2 code")).to_have_text("%arg9")


def type_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def test_a_match_is_the_selection(visit, expect):
    page = visit()
    title, current = page.locator("#panel h2"), page.locator(".row.current")
    type_keys(page, "j", "/")
    page.keyboard.type("stream.async.dispatch")
    type_keys(page, "Enter", "Escape", "d")
    expect(page.locator("#panel")).to_be_focused()
    for key in ("n", "n", "N"):
        expect(current).to_contain_text("stream.async.dispatch")
        expect(title.locator("code")).to_have_text(current.locator(".def").first.inner_text())
        page.keyboard.press(key)
    line = int(current.get_attribute("data-line"))
    page.keyboard.press("j")
    assert line < int(current.get_attribute("data-line")) < line + 5
    page.locator("#search").fill("util.return")
    expect(title).to_have_text(f"Line {current.get_attribute('data-line')}")
    expect(current).to_contain_text("util.return")


def test_a_match_is_scrolled_into_view_sideways(visit):
    page = visit(width=900)
    page.locator("#wrap").click()
    page.locator("#search").fill("-> !hal.buffer_view")
    assert page.locator("#listing").evaluate("listing => listing.scrollLeft") > 0


def test_the_focus_goes_where_keys_work(visit, expect):
    page = visit(fragment="#@main/47")
    page.locator("#listing").focus()
    page.keyboard.press("Tab")
    expect(page.locator("#panel")).to_be_focused()
    page = visit(LOOPS + LOOPS.partition("\n")[2].replace("@f", "@g"))
    page.locator("#functions").focus()
    page.locator("#functions").select_option(label="@g")
    page.keyboard.press("j")
    expect(page.locator("#panel h2 code")).to_have_text("%out")
    expect(page.locator("#panel dd").first).to_have_text("@g")


def test_back_restores_the_scroll_position_and_reloading_keeps_the_theme(visit, expect):
    page = visit(fragment="#@main/47", color_scheme="light")
    page.locator("#listing").evaluate("listing => listing.scrollBy(0, -900)")
    page.wait_for_timeout(300)
    seen = page.evaluate("document.elementFromPoint(300, 600).closest('.row').dataset.line")
    page.locator(".chain .site a").last.click()
    expect(row(page, seen)).not_to_be_in_viewport()
    page.go_back()
    expect(row(page, seen)).to_be_in_viewport()
    page.locator("#theme").click()
    page.reload()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_a_search_says_what_the_filter_hides(visit, expect):
    page = visit()
    page.keyboard.press("2")
    page.locator("#search").fill("stream.async.load")
    expect(page.locator("#found")).to_have_text("0 lines; the filter hides 4")


@pytest.mark.parametrize(("width", "height"), [(1280, 800), (900, 700), (400, 800)])
def test_the_summary_is_neither_cut_off_nor_most_of_the_window(width, height, visit):
    page = visit(width=width, height=height)
    assert page.locator(".scroller").evaluate_all("all => all.every(each => each.scrollWidth <= each.clientWidth)")
    assert page.locator("#listing").bounding_box()["height"] > 0.4 * height


def test_a_tag_leads_to_its_reason(visit, expect):
    page = visit(LOOPS)
    row(page, 10).locator(".notes a").click()
    expect(section(page, "Hoisting")).to_contain_text("it outlives the iteration")
    page = visit(fragment="#@main/35")
    page.locator(".current a.tag").click()
    expect(section(page, "Copy that will remain")).to_be_in_viewport()


def test_a_named_op_does_not_define_the_arguments_of_its_unprinted_body(visit, expect):
    text = (Path(__file__).parents[1] / "cases" / "hoist-loop-allocations" / "bufferized-tiles.mlir").read_text()
    line = text[: text.index("linalg.matmul")].count("\n") + 1
    page = visit(text, f"#L{line}")
    expect(page.locator("#panel article")).to_have_count(1)
    expect(section(page, "Defines")).to_have_count(0)


def test_a_plugins_annotations(visit, expect, tmp_path):
    (tmp_path / "plugin.py").write_text(PLUGIN)
    page = visit(LOOPS, "#@f/c0", flags=["--plugin", str(tmp_path / "plugin.py"), "--analysis", "ranges"])
    expect(section(page, "is index").locator("li")).to_have_text("yes")
    expect(section(page, "ranges")).to_contain_text("range: 0")
    page.locator('#legend [data-kind="row current"]').click()
    page.keyboard.press("j")
    expect(section(page, "Freeing").locator("li")).to_have_text(f"it frees %scratch{MARKUP}")
    expect(page.locator(".current")).to_have_count(1)


def test_the_filter_and_the_keys(visit, expect):
    page = visit()
    page.keyboard.press("2")
    expect(page.locator('#legend [data-kind="staging"]')).to_have_attribute("aria-pressed", "true")
    expect(page.locator(".def[data-sign]")).to_have_text(["%17", "%35", "%42", "%63"])
    for key, name in (("j", "%17"), ("j", "%35"), ("j", "%42"), ("k", "%35")):
        page.keyboard.press(key)
        expect(page.locator("#panel h2 code")).to_have_text(name)
    for key in ("d", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#panel h2")).to_have_text("Pick a value")
    page.locator('#legend [data-kind="staging"]').click()
    expect(page.locator(".def.external").first).to_be_attached()


def test_search_takes_whole_names_and_opens_folds(visit, expect):
    page = visit()
    page.keyboard.press("/")
    page.keyboard.type("%47")
    expect(page.locator("#found")).to_have_text("1 of 2")
    page.keyboard.press("Enter")
    expect(row(page, 434)).to_have_class("row current")
    page.locator("#search").fill("%c76")
    expect(page.locator("#found")).not_to_have_text("0 lines")
    page.locator("#search").fill("ARITH.CMPI sgt, %in")
    expect(page.locator(".current")).to_contain_text("arith.cmpi sgt, %in")
    expect(page.locator(".current")).to_be_in_viewport()
    page.locator("#search").fill(".*(")
    expect(page.locator("#found")).to_have_text("0 lines")


def test_a_fold_opens_and_closes(visit, expect):
    page = visit(fragment="#L10")
    expect(row(page, 11)).to_have_count(0)
    row(page, 10).locator(".fold").click()
    expect(row(page, 11)).to_contain_text("stream.executable.export")
    page.keyboard.press("Enter")
    expect(row(page, 11)).to_have_count(0)
    page.keyboard.press("f")
    expect(row(page, 11)).to_have_count(1)


def test_each_lifetime_has_a_sign_and_a_colour_in_both_themes(visit):
    page = visit(fragment="#L428", color_scheme="dark")
    look = "value => [getComputedStyle(value, '::after').content, getComputedStyle(value).color]"

    def looks():
        return [page.locator(f"#listing .{kind}").first.evaluate(look) for kind in ("external", "staging", "transient")]

    dark = looks()
    page.locator("#theme").click()
    light = looks()
    assert [sign for sign, _ in light] == ['"E"', '"S"', '"T"']
    assert len({colour for _, colour in dark + light}) == 6


def test_a_narrow_window_shows_the_line_and_its_details(visit, expect):
    page = visit(fragment="#@main/47", width=380)
    expect(row(page, 433)).to_be_in_viewport()
    expect(page.locator("#panel h2")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_memrefs(visit, expect):
    page = visit(LOOPS)
    row(page, 6).locator(".def").click()
    expect(section(page, "Points into").locator("li")).to_contain_text(["global @table", "argument %out"])
    row(page, 11).locator(".op").click()
    expect(section(page, "Effects").locator("li")).to_contain_text(["read %scratch", "write %kept"])
    page.locator('#legend [data-kind="stays"]').click()
    page.locator(".def", has_text="%kept").click()
    expect(section(page, "Hoisting")).to_contain_text("stays")
    expect(page.locator(".row .op")).to_have_text(["func.func", "memref.alloc"])
    page.locator("#search").fill("model.py:7")
    expect(page.locator("#found")).to_have_text("1 of 1")


def test_users_text_stays_text(visit, expect):
    page = visit(AWKWARD, name=AWKWARD_NAME)
    expect(row(page, 1)).to_contain_text(MARKUP)
    row(page, 3).locator(".def").click()
    page.reload()
    expect(page.locator("#panel dd").first).to_have_text(f"@{MARKUP}")
    expect(page.locator("#panel .source").first).to_have_attribute("title", f"{MARKUP}.py:1:2")
    assert page.evaluate("[window.injected ?? 0, document.scripts.length, document.images.length]") == [0, 2, 0]


def test_a_long_program_is_drawn_only_where_one_looks(visit, expect):
    page = visit(shapes.generate("tied", 10_000), "#@main/v0")
    expect(page.locator(".chain li")).to_have_count(11)
    page.get_by_role("button", name="9,992 more steps").click()
    expect(page.locator(".chain li")).to_have_count(111)
    page.locator(".chain .site a").last.click()
    expect(page.locator(".current")).to_contain_text("stream.tensor.export")
    expect(page.locator(".current")).to_be_in_viewport()
    page.locator("#listing").evaluate("listing => listing.scrollTo(0, listing.scrollHeight / 2)")
    page.wait_for_selector(".row:has-text('%v5000 =')")
    assert page.locator(".row").count() < 600
