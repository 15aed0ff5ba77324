"""The page of `dfx report` in Chromium and in Firefox, opened from a file."""

import re
import shutil
from itertools import pairwise
from pathlib import Path

import pytest

import dfx.device
from benchmarks import shapes
from dfx.device._tables import byte_text
from tests.cli.reports import (
    AWKWARD,
    AWKWARD_NAME,
    DECODER,
    FREES,
    KV_DECODE,
    LOOPS,
    MARKUP,
    PLUGIN,
    TWO_DYNAMIC_FUNCTIONS,
    doubled,
    layered,
    lowered,
    write_report,
)

pytestmark = pytest.mark.peers

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MEMORY = FREES.with_name("memory")


@pytest.fixture(scope="module", params=["chromium", "firefox-esr"])
def browser(request):
    from playwright.sync_api import sync_playwright

    path = shutil.which(request.param)
    assert path, f"{request.param} is not on PATH"
    with sync_playwright() as playwright:
        if request.param == "chromium":
            yield playwright.chromium.launch(executable_path=path, args=[*QUIET, "--disable-sync"])
        else:  # this channel drives an unpatched Firefox, over WebDriver BiDi
            yield playwright.firefox.launch(executable_path=path, channel="moz-firefox")


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    return expect


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Each page is made once."""
    made = {}

    def report(*settings):
        if (key := repr(settings)) not in made:
            made[key] = write_report(tmp_path_factory.mktemp("page"), *settings)
        return made[key]

    return report


@pytest.fixture
def visit(browser, report):
    """Opens a program's report. The test fails if the page logs an error or asks for anything but itself."""
    complaints, pages = [], []

    def visit(text=None, fragment="", name="input.mlir", width=1400, height=850, flags=(), timeline=False, **options):
        address = report(text or KV_DECODE.read_text(), name, flags, timeline).as_uri()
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


@pytest.fixture
def decoder(visit):
    return lambda fragment="", **options: visit(DECODER.read_text(), fragment, timeline=True, **options)


def row(page, line):
    return page.locator(f'.row[data-line="{line}"]')


def section(page, title):
    return page.locator("#panel section", has=page.get_by_role("heading", name=title))


def press_button(page, where, name):
    page.locator(f"{where} button", has_text=name).click()


def height_of(page, selector):
    return page.locator(selector).bounding_box()["height"]


def test_the_timeline_leads_from_a_buffer_and_a_copy_to_their_lines(decoder, expect):
    page = decoder()
    expect(page.locator("#chart .peak-label")).to_have_text("peak 1.3 MiB")
    page.locator("#chart a", has=page.locator(".buffer")).first.click()
    expect(page.locator("#panel h2")).to_have_text("A buffer")
    expect(page.locator("#panel")).to_contain_text("decoder.py:")
    expect(page.locator("#chart .selected")).to_have_count(1)
    press_button(page, "#tables", "Copies")
    page.locator("#tables a").first.click()
    expect(section(page, "Cause")).to_be_visible()
    expect(page.locator(".row.current")).to_contain_text("stream.cmd.copy")
    page.go_back()
    expect(page.locator("#panel h2")).to_have_text("A buffer")


def test_each_copy_of_lowered_ir_leads_to_its_own_transfer(visit, expect, tmp_path):
    text = lowered(tmp_path, DECODER)
    transfers = [n for n, line in enumerate(text.splitlines(), 1) if re.search(r"transfer %arg.*%c262144", line)]
    page = visit(text, timeline=True)
    page.locator("#show-timeline").click()
    press_button(page, "#tables", "Copies")
    page.locator("#tables a", has_text="256.0 KiB").first.click()
    expect(row(page, transfers[0])).to_have_class("row current")
    section(page, "2 alike").locator("a").last.click()
    expect(row(page, transfers[1])).to_have_class("row current")


def test_the_switch_shows_each_plan_with_its_own_ir(decoder, expect):
    page, ours = decoder("#copy/0/3"), byte_text(dfx.device.memory(DECODER, compiler="dfx")["@main"].peak_bytes)
    expect(page.locator("#plan-switch button")).to_have_text(["iree-compile 1.3 MiB", f"dfx compile {ours}"])
    expect(page.locator("#setting")).to_have_text("iree-compile · static shapes")
    counts = page.locator("#counts").inner_text()
    press_button(page, "#plan-switch", "dfx compile")
    expect(page.locator("#plan-switch button").last).to_be_focused()
    expect(page.locator("#setting")).to_have_text("dfx compile · static shapes")
    expect(page.locator("#counts")).not_to_have_text(counts)
    page.locator("#tables a").first.click()
    expect(page).to_have_url(re.compile(r"#buffer/0/\d+&plan=dfx$"))
    page.reload()
    expect(page.locator("#chart .peak-label")).to_have_text(f"peak {ours}")
    expect(page.locator(".row.current")).to_contain_text("stream.cmd.")
    page.go_back()
    page.go_back()
    expect(page.locator("#counts")).to_have_text(counts)
    expect(page.locator(".row.current")).to_contain_text("stream.cmd.copy")


def test_a_plan_that_cannot_be_made_says_why_and_leads_back(visit, expect):
    page = visit(dfx.device.memory(DECODER).program.text(), "#plan=dfx", timeline=True)
    expect(page.locator("#chart")).to_contain_text("IREE has placed the copies of this IR already")
    expect(page.locator("#brief")).to_have_text("unknown")
    type_keys(page, "m", "ArrowRight", "+")
    press_button(page, "#plan-switch", "iree-compile")
    expect(page.locator("#chart .peak-label")).to_have_text("peak 1.3 MiB")


def test_each_dynamic_function_has_a_chart_and_an_address(visit, expect):
    page = visit(TWO_DYNAMIC_FUNCTIONS, timeline=True)
    expect(page.locator("#chart .buffer")).to_have_count(1)
    expect(page.locator("#setting")).to_have_text("iree-compile · argument 0 is 32x4 (assumed)")
    press_button(page, "#chart-switch", "@wide")
    expect(page).to_have_url(re.compile("#chart=@wide$"))
    page.locator("#listing .def").first.click()
    expect(page).to_have_url(re.compile("#@narrow/.*&chart=@wide$"))
    page.reload()
    expect(page.locator("#headline")).to_contain_text("@wide: peak 1.0 KiB")
    page.go_back()
    page.go_back()
    expect(page.locator("#headline")).to_contain_text("@narrow: peak 512 B")


def test_the_table_counts_its_buffers_and_shows_what_is_not_in_use(decoder, expect):
    page = decoder(width=900, height=800)
    expect(page.locator('#tables [aria-pressed="true"]')).to_have_text("At the peak 9")
    expect(page.locator("#tables tbody a")).to_have_text(["4 x 256.0 KiB", "256.0 KiB", "4.0 KiB", "2 x 256 B", "4 B"])
    expect(page.locator("#tables tfoot td")).to_have_text(["516 B", "not in use", ""])
    for each in page.locator("#tables tr").all():
        expect(each).to_be_in_viewport(ratio=0.9)
    press_button(page, "#tables", "Total")
    expect(page.locator("#tables dt").first).to_have_text("Total")


def test_copies_at_one_step_share_a_counted_triangle(decoder, expect):
    page = decoder()
    markers = page.locator("#chart [data-copies]")
    numbers = markers.evaluate_all("all => all.flatMap(each => each.dataset.copies.split(' '))")
    assert sorted(map(int, numbers)) == list(range(7))
    assert all(a["x"] + a["width"] <= b["x"] for a, b in pairwise(each.bounding_box() for each in markers.all()))
    expect(page.locator("#chart .copy-count")).to_have_text("2")
    markers.last.click()
    expect(page.locator("#panel h2")).to_have_text("2 copies at step 22")
    page.locator("#panel li a").last.click()
    expect(page.locator("#panel h2")).to_have_text("A copy")
    expect(markers.last).to_have_class("selected")


def test_notes_leave_the_chart_its_room(visit, decoder, expect):
    loops = "".join(
        f"""%v{n + 1} = scf.while (%a = %v{n}) : (tensor<f32>) -> tensor<f32> {{
          %read = tensor.extract %a[] : tensor<f32>
          %more = arith.cmpf olt, %read, %limit : f32
          scf.condition(%more) %a : tensor<f32>
        }} do {{
        ^bb0(%b: tensor<f32>):
          %next = math.exp %b : tensor<f32>
          scf.yield %next : tensor<f32>
        }}
        """
        for n in range(12)
    )
    model = f"func.func @f(%v0: tensor<f32>, %limit: f32) -> tensor<f32> {{ {loops} return %v12 : tensor<f32> }}"
    page = visit(model, timeline=True)
    press_button(page, "#tables", "Notes 12")
    expect(page.locator("#tables li").first).to_contain_text("Unknown: the trip count of the loop")
    assert height_of(page, "#chart") == height_of(decoder(), "#chart") > 200


def test_a_warning_shows_at_once(visit, expect):
    page = visit((MEMORY / "advice-for-own-module.mlir").read_text(), timeline=True)
    expect(page.locator("#brief")).to_have_text("0 B, 1 warning")
    expect(page.locator("#tables li").first).to_contain_text("input.mlir:7: this is computed in place")


def test_thirty_layers_can_be_read_and_zoomed(visit, expect):
    page = visit(layered(30), timeline=True, width=1280, height=800)
    expect(page.locator("#chart text.middle")).to_have_text([str(number) for number in range(30)])
    press_button(page, "#tables", "Buffers 60")
    expect(page.locator("#tables tbody a")).to_have_text(["30 x 16.0 KiB", "30 x 4.0 KiB"])
    expect(page.locator("#tables tbody tr").first).to_contain_text("transformer.layers.*.feed_forward.up_projection")
    assert page.locator("#tables .scroller").evaluate("each => each.scrollWidth <= each.clientWidth")
    press_button(page, "#tables", "Layers")
    expect(page.locator("#tables tbody tr").first).to_contain_text("_projection (30 layers)")
    press_button(page, "#tables", "Buffers 60")
    page.locator("#chart .block").nth(17).click()
    expect(page.locator("#range")).to_have_text("steps 33 to 38 of 60")
    page.locator("#tables a").first.click()
    expect(page.locator("#range")).to_have_text("steps 1 to 6 of 60")
    section(page, "30 alike, by layer").get_by_role("link", name="29").click()
    expect(page.locator("#panel")).to_contain_text("transformer.layers.29.feed_forward.up_projection")
    expect(page.locator("#chart .selected")).to_have_count(1)
    press_button(page, "#chart-foot", "All")
    box = page.locator("#chart").bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 60)
    page.mouse.down()
    page.mouse.move(box["x"] + 400, box["y"] + 60)
    page.mouse.up()
    expect(page.locator("#range")).to_have_text(re.compile(r"steps 1\d to 3\d of 60"))
    press_button(page, "#chart-switch", "loading")
    expect(page.locator("#headline")).to_have_text("loading: peak 3.8 MiB, of which 3.8 MiB stays")
    expect(page.locator("#chart .buffer")).to_have_count(60)


@pytest.mark.parametrize("way", ["button", "typing", "typing and Enter"])
def test_back_from_a_search_returns_to_the_copy(way, decoder, expect):
    page = decoder()
    page.locator("#chart [data-copies]").nth(3).click()
    if way == "button":
        press_button(page, "#panel", "Find its ops")
    else:
        page.keyboard.press("/")
        page.keyboard.type("arith.minui" if way == "typing" else "alloca\n\n")
    expect(page.locator("#panel h2")).not_to_have_text("A copy")
    page.go_back()
    expect(page.locator("#panel h2")).to_have_text("A copy")


def test_a_line_of_the_model_is_found_whole_with_or_without_a_column(visit, expect):
    page = visit(layered(2).replace('":10:1)', '":1:0)'), "#buffer/0/0", timeline=True)
    press_button(page, "#tables", "Buffers")
    page.locator("#tables tr", has_text="up_projection").get_by_role("link").click()
    press_button(page, "#panel", "Find its ops")
    for _ in range(4):
        expect(page.locator(".current .source")).to_have_text("a_model_with_a_rather_long_file_name.py:1")
        page.keyboard.press("n")


def test_long_names_are_not_clipped_in_a_small_window(visit):
    page = visit(layered(30), timeline=True, width=900, height=800)
    for tab in ("At the peak", "Buffers", "Layers"):
        press_button(page, "#tables", tab)
        assert page.locator("#tables .scroller").evaluate("each => each.scrollWidth <= each.clientWidth")
        assert page.locator("#tables tbody tr").first.bounding_box()["height"] < 75


def test_a_shared_address_of_a_buffer_opens_the_chart(visit, expect):
    page = visit(fragment="#buffer/0/3", timeline=True, height=700)
    expect(page.locator("#chart .selected")).to_be_in_viewport()
    expect(page.locator("#summary")).to_be_hidden()


@pytest.mark.parametrize("width", [860, 600, 400])
def test_picking_in_a_narrow_window_keeps_the_pane_and_the_focus(width, decoder, expect):
    page = decoder(width=width, height=800)
    page.locator("#chart a", has=page.locator(".buffer")).first.click()
    expect(page.locator("#panel h2")).to_be_in_viewport()
    expect(page.locator("#chart .selected")).to_be_in_viewport()
    expect(page.locator("#chart")).to_be_focused()
    expect(page.locator(".row.current")).to_be_in_viewport()
    page.locator("#show-summary").click()
    link = page.locator("#cards a.value").first
    link.click()
    expect(page.locator("#panel h2 code")).to_be_visible()
    expect(link).to_be_focused()
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_the_listing_keeps_its_room_whichever_pane_is_opened(decoder):
    page = decoder(width=900, height=800)
    for pane in ("summary", "timeline"):
        page.locator(f"#show-{pane}").click()
        assert page.locator(f"#{pane}").is_visible()
        assert height_of(page, "#listing") > 320


def test_keys_lead_to_the_chart_through_it_and_back(visit, expect):
    page = visit(timeline=True)
    page.keyboard.press("m")
    expect(page.locator("#chart")).to_be_focused()
    type_keys(page, "ArrowRight")
    first = page.url
    type_keys(page, "ArrowRight", "+")
    assert page.url != first
    expect(page.locator("#range")).to_contain_text("steps 1 to")
    expect(page.locator("#chart .selected")).to_have_count(1)
    type_keys(page, "ArrowLeft", "m")
    expect(page).to_have_url(first)
    expect(page.locator("#timeline")).to_be_hidden()
    expect(page.locator("#listing")).to_be_focused()
    type_keys(page, "s", "Tab")
    expect(page.locator("#summary :focus")).to_have_count(1)


def test_arrows_move_in_the_menu_of_functions_and_only_enter_goes(visit, expect):
    page = visit(LOOPS + LOOPS.partition("\n")[2].replace("@f", "@g"))
    page.locator("#functions").focus()
    type_keys(page, "ArrowDown", "ArrowDown")
    expect(page.locator("#function-menu :focus")).to_have_text("@g")
    expect(page.locator(".row.current")).to_have_count(0)
    type_keys(page, "Escape")
    expect(page.locator("#functions")).to_be_focused()
    type_keys(page, "ArrowUp", "Enter")
    expect(page.locator(".row.current")).to_contain_text("func.func @g")
    page.keyboard.press("j")
    expect(page.locator("#panel h2 code")).to_have_text("%out")
    expect(page.locator("#panel dd").first).to_have_text("@g")


def test_sizes_and_axes(visit, expect):
    page = visit(doubled(2_359_296), timeline=True)
    expect(page.locator("#chart .peak-label")).to_have_text("peak 2.2 MiB")
    expect(page.locator("#chart .tick")).to_have_text(["0 B", "512.0 KiB", "1.0 MiB", "1.5 MiB", "2.0 MiB"])
    page.locator("#show-summary").click()
    expect(page.locator(".card", has_text="Largest buffers").locator("td.amount").first).to_have_text("2.2 MiB")
    page = visit((MEMORY / "cache-in-a-loop.mlir").read_text(), "#plan=dfx", timeline=True)
    expect(page.locator("#chart .peak-label")).to_have_text("peak 0 B")
    expect(page.locator("#chart .tick")).to_have_text(["0 B"])
    page = visit((MEMORY / "unknown-size-blames-its-line.mlir").read_text(), timeline=True)
    expect(page.locator("#chart-key")).to_contain_text("size unknown")
    expect(page.locator("#chart .peak-label")).to_have_count(0)


def test_a_use_after_free_leads_from_the_summary_to_its_line_and_to_the_free(visit, expect):
    page = visit((FREES / "free-if-result-inside-loop.mlir").read_text())
    expect(row(page, 18).locator(".notes")).to_have_text("!use after free")
    page.locator(".card", has_text="Memory faults").get_by_role("link", name="line 18").click()
    expect(row(page, 18)).to_have_class("row current")
    path = section(page, "Use after free").locator(".chain li")
    expect(path).to_contain_text(["%made is allocated", "is entered", "it is freed", "it is used"])
    path.nth(2).get_by_role("link").click()
    expect(row(page, 17)).to_have_class("row current")
    expect(path).to_have_count(4)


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
    assert page.locator("#cards .scroller").evaluate_all(
        "all => all.every(each => each.scrollWidth <= each.clientWidth)"
    )
    assert page.locator("#listing").bounding_box()["height"] > 0.4 * height


def test_a_tag_leads_to_its_reason(visit, expect):
    page = visit(LOOPS)
    row(page, 10).locator(".notes a", has_text="stays").click()
    expect(section(page, "Hoisting")).to_contain_text("it outlives the iteration")
    page = visit(fragment="#@main/35")
    page.locator(".current .notes a").click()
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
    expect(section(page, "Briefly")).to_be_visible()
    section(page, "Detail").locator("a").last.click()
    page.reload()
    expect(section(page, "At length").locator("li > div")).to_have_text(["%scratch is made", MARKUP])
    expect(section(page, "Briefly")).to_have_count(0)
    expect(page.locator(".card", has_text="Frees").locator("th")).to_have_text(["Mark", "Op", "Size", MARKUP, ""])
    assert page.evaluate("[window.injected ?? 0, document.scripts.length, document.images.length]") == [0, 2, 0]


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
    expect(page.locator(".def.orange").first).to_be_attached()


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
    # Firefox gives the content as it is written, with attr() not replaced.
    sign = "getComputedStyle(value, '::after').content.replace('attr(data-sign)', `\"${value.dataset.sign}\"`)"
    look = f"value => [{sign}, getComputedStyle(value).color]"

    def looks():
        return [page.locator(f"#listing .{kind}").first.evaluate(look) for kind in ("orange", "pink", "blue")]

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
