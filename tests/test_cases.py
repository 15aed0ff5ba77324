"""Runs the `// RUN:` lines of each file under tests/cases, and checks the output with FileCheck.

A file with one dfx command runs in this process. The others get a shell, in which `%t` is a scratch file.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from filecheck.finput import FInput
from filecheck.matcher import Matcher
from filecheck.options import parse_argv_options
from filecheck.parser import Parser

import dfx
from dfx.cli import main

CASES = Path(__file__).parent / "cases"
RUN = re.compile(r"^// RUN: dfx (.*?)(?: \| filecheck .*)?$", re.MULTILINE)
COMMANDS = {path: re.findall(r"(?m)^// RUN: (.*)", path.read_text()) for path in sorted(CASES.rglob("*.mlir"))}
SCRIPTS = [path for path, lines in COMMANDS.items() if len(lines) > 1 or re.search(r"%t|\| dfx", "".join(lines))]
FILES = [path for path in COMMANDS if path not in SCRIPTS and RUN.search(path.read_text())]


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_case(path, capfd):
    words = [str(path) if word == "%s" else word for word in shlex.split(RUN.search(path.read_text())[1])]
    assert main(words) == 0
    output = capfd.readouterr().out
    if words[0] == "opt":
        dfx.parse(output, allow_unregistered=True)
    if "// CHECK" not in path.read_text():  # a gate, whose status says it all
        return
    options = parse_argv_options(["filecheck", str(path), "--allow-empty"])
    assert Matcher(options, FInput("output", output), Parser.from_opts(options)).run() == 0


@pytest.mark.peers
@pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_script(path, tmp_path):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for line in COMMANDS[path]:
        command = line.replace("%s", shlex.quote(str(path))).replace("%t", shlex.quote(str(tmp_path / "t")))
        subprocess.run(["bash", "-o", "pipefail", "-c", command], env=environment, check=True, timeout=120)
