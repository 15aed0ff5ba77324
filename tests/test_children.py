import subprocess
import sys
import time
from pathlib import Path

import pytest

RUNNING_A_TOOL = """
import sys
from dfx.toolchain._tools import run
run(["sh", "-c", "echo $$; exec sleep 100"], sys.stderr.buffer, None)
"""


def ends_soon(process_id):
    for _ in range(1000):
        try:
            if Path(f"/proc/{process_id}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
                return True
        except OSError:
            return True
        time.sleep(0.01)
    return False


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends a child with its parent")
def test_a_tool_ends_when_dfx_is_killed():
    with subprocess.Popen([sys.executable, "-c", RUNNING_A_TOOL], stdout=subprocess.PIPE) as parent:
        tool = int(parent.stdout.readline())
        parent.kill()
    assert ends_soon(tool)
