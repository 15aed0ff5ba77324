"""The package, installed outside the checkout, runs the main job."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
INSPECT = """
from importlib.resources import files
assert all((files(package) / "py.typed").is_file() for package in ("dfx", "analyses", "rewrites"))
"""


@pytest.mark.install
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package(tmp_path, source):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "git").symlink_to(shutil.which("git"))
    environment = os.environ | {"PATH": str(tmp_path / "bin"), "CC": "false"}  # no compiler, assembler or linker

    def run(*command):
        return subprocess.run(command, cwd=tmp_path, env=environment, check=True, stdout=-1, text=True).stdout

    run(sys.executable, "-m", "venv", "env")
    pip, python, dfx = (tmp_path / "env" / "bin" / name for name in ("pip", "python", "dfx"))
    if source == "wheel":
        run("git", "clone", "--quiet", ROOT, "clone")
        run(pip, "wheel", "--no-deps", "./clone")
        run(pip, "install", *tmp_path.glob("dfx-*.whl"))
    else:
        run(pip, "install", f"git+{ROOT.as_uri()}")
    shutil.copy(ROOT / "examples" / "kv_decode.mlir", tmp_path / "model.mlir")

    run(python, "-c", INSPECT)
    assert "resource<*>" not in run(dfx, "opt", "--refine-usage", "model.mlir")
    assert "transient" in run(dfx, "analyze", "usage", "model.mlir")
    assert "external" in run(dfx, "query", "model.mlir", "-e", "used(name) :- lifetime(_, name).")
    (tmp_path / "count.dl").write_text(".decl n(x: number) .printsize n n(0). n(x + 1) :- n(x), x < 9.")
    assert run(dfx, "datalog", "count.dl") == "n\t10\n"
    assert "<html" in run(dfx, "report", "model.mlir", "-o", "-")
