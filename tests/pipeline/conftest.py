import tempfile

import pytest

from tests.pipeline.models import STATEFUL


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A working folder that holds model.mlir. No test may leave anything in the temporary folder."""
    work, temporary = tmp_path / "work", tmp_path / "temporary"
    work.mkdir()
    temporary.mkdir()
    (work / "model.mlir").write_text(STATEFUL)
    monkeypatch.chdir(work)
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    yield work
    assert list(temporary.iterdir()) == []
    assert list(work.glob(".*")) == []
