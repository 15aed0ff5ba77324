"""The cost of `dfx report`, and the CPU time that its page takes to load and to answer. Needs playwright and Chromium.

python -m benchmarks.report [FILE.mlir ...]
"""

from __future__ import annotations

import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from benchmarks import shapes
from benchmarks.measuring import DFX, measure

SHAPES = [("tied", 10_000), ("flat", 3333), ("scratch", 2000)]  # about 10,000 ops each
_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
_PAINTED = "() => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


def timings(page: Page, report: Path) -> Iterator[tuple[str, float]]:
    """Each thing that a user does, with the seconds that the page's thread works until the result is painted."""
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})
    actions: dict[str, Callable[[], object]] = {
        "load": lambda: page.goto(report.as_uri()),
        "next": lambda: page.keyboard.press("j"),
        "click": lambda: page.locator("#listing .def[data-sign]").nth(2).dispatch_event("click"),
        "filter": lambda: page.keyboard.press("1"),
        "search": lambda: page.locator("#search").fill("ex"),
    }
    before = 0.0
    for name, action in actions.items():
        action()
        page.evaluate(_PAINTED)
        metrics = {each["name"]: each["value"] for each in session.send("Performance.getMetrics")["metrics"]}
        yield name, metrics["TaskDuration"] - before
        before = metrics["TaskDuration"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu", *_QUIET])
        paths = [Path(name) for name in sys.argv[1:]]
        for shape, size in SHAPES:
            paths.append(Path(folder, f"{shape}{size}.mlir"))
            paths[-1].write_text(shapes.generate(shape, size))
        for path in paths:
            report = Path(folder, f"{path.name}.html")
            cost = measure(DFX, "report", path, "-o", report)
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            times = ", ".join(f"{name} {1000 * seconds:.0f} ms" for name, seconds in timings(page, report))
            made = f"{cost.seconds:.1f} s, {cost.megabytes:.0f} MB, page {report.stat().st_size / 1e6:.2f} MB"
            print(f"{path.name} ({page.inner_text('#counts')}): {made}; {times}", flush=True)
            page.close()


if __name__ == "__main__":
    main()
