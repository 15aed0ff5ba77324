import subprocess
import sys

SCRIPT = """
import sys
from dfx._startup import lean
lean(keep_numpy=False)
assert "iree.compiler" not in sys.modules
from dfx.ir._document import read
document = read(b"func.func private @f()", "in.mlir")
list(document.module.body.operations)
print(*(name in sys.modules for name in ("numpy", "logging", "iree.compiler.tools", "iree.compiler.dialects")))
import logging, numpy
from iree.compiler import compile_str
print(logging.getLogger().name, numpy.arange(2).sum(), compile_str.__name__)
"""


def test_a_lean_start_loads_little_and_takes_nothing_away():
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True)
    assert output.splitlines() == ["False False False False", "root 1 compile_str"]
