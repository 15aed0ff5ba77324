import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("- <&-", 1, "<stdin>: error: cannot read the file: Bad file descriptor\n"),
        ("in.mlir >&-", 1, "<stdout>: error: cannot write the file: Bad file descriptor\n"),
        ("in.mlir -o in.mlir <&- >&- 2>&-", 0, ""),
        ("missing.mlir 2>&-", 1, ""),
        ("in.mlir -o folder/", 1, "folder/: error: cannot write the file: Is a directory\n"),
    ],
)
def test_closed_streams_and_folders(words, status, message, tmp_path):
    (tmp_path / "in.mlir").write_text("module {}")
    command = ["sh", "-c", f'"$0" -m dfx opt {words}', sys.executable]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout, result.stderr) == (status, "", message)
    assert [path.name for path in tmp_path.iterdir()] == ["in.mlir"]
