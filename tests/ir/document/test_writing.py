import errno
import io
import os
import subprocess
import sys

import pytest

from tests.ir.document.samples import ENZYME, PLAIN, load, written


class FailingFile(io.BytesIO):
    def __init__(self, code):
        super().__init__()
        self.code = code

    def write(self, data):
        raise OSError(self.code, os.strerror(self.code))


class SlowFile(io.BytesIO):
    def write(self, data):
        return super().write(data[:7])


@pytest.mark.parametrize("text", [PLAIN, ENZYME], ids=["plain", "enzyme"])
@pytest.mark.parametrize("bytecode", [False, True])
@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EPIPE])
def test_a_failed_write_is_an_os_error(text, bytecode, code):
    with pytest.raises(OSError, match=os.strerror(code)):
        load(text).write(FailingFile(code), bytecode=bytecode)


def test_a_file_that_takes_a_little_at_a_time():
    file = SlowFile()
    load(PLAIN).write(file)
    assert file.getvalue().decode() == PLAIN + "\n"


def test_a_limit_on_file_size_does_not_end_the_process():
    script = (
        "import resource, sys; from dfx.ir._document import read; sys.dont_write_bytecode = True;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10));"
        "read(sys.stdin.buffer.read(), 'in.mlir').write(sys.stdout.buffer)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], input=PLAIN, text=True) == PLAIN + "\n"


def test_bytes_outside_utf8_are_written_as_they_came():
    document = load(b'module attributes {a.b = #other<"\xe9">} {}', allow_unregistered=True)
    assert b'#other<"\xe9">' in written(document)
