"""Runs each file under tests/cases that has a `// RUN: dfx ...` line, and checks the output with FileCheck."""

import re
import shlex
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
FILES = [path for path in sorted(CASES.rglob("*.mlir")) if RUN.search(path.read_text())]


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_case(path, capfd):
    words = [str(path) if word == "%s" else word for word in shlex.split(RUN.search(path.read_text())[1])]
    assert main(words) == 0
    output = capfd.readouterr().out
    if words[0] == "opt":
        dfx.parse(output, allow_unregistered=True)
    options = parse_argv_options(["filecheck", str(path), "--allow-empty"])
    assert Matcher(options, FInput("output", output), Parser.from_opts(options)).run() == 0
