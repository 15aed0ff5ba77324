"""Runs the examples of each page in order, in a folder that holds a copy of examples/.

A block with `title="NAME"` is written to that file. A `python` block is executed, and a `console` block's commands
must print what follows them, where `...` stands for any text. A command must fail exactly if it is shown to print an
error; one that fails with none shows its status.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").rglob("*.md"))]
DEPLOY = ROOT / "docs" / "guide" / "deploy.md"
"""It downloads a model, so test_deploy_guide.py runs its examples."""
BLOCK = re.compile(r'^```(\w*)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def check_console(block):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for example in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        command, expected = re.fullmatch(r"((?:.*\\\n)*.*)\n((?s:.*))", example).groups()
        done = subprocess.run(
            command, shell=True, env=os.environ | {"PATH": path}, stdout=-1, stderr=-2, text=True, timeout=300
        )
        pattern = "(?s:.*?)".join(map(re.escape, re.split(r"(?m)^ *\.\.\.$\n?|\.\.\.", expected.strip() + "\n")))
        assert re.fullmatch(pattern, done.stdout.strip() + "\n"), f"$ {command}\n{done.stdout}"
        assert expected.strip() != "...", f"any output would do for {command}"
        assert bool(done.returncode) == ("error:" in expected and "$?" not in command), f"$ {command}\n{done}"


@pytest.mark.parametrize("page", [page for page in PAGES if page != DEPLOY], ids=name_of)
def test_examples(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    namespace = {"__name__": "__docs__"}
    for language, title, block in BLOCK.findall(page.read_text()):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(block)
        elif language == "python":
            exec(compile(block, page.name, "exec"), namespace)
        elif language == "console":
            check_console(block)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", BLOCK.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
