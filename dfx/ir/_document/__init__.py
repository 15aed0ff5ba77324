"""Users' files as verified MLIR modules, and back.

document = read(data, "model.mlir")
document.write(sys.stdout.buffer)
"""

from dfx.ir._document._bindings import ir
from dfx.ir._document._document import Document
from dfx.ir._document._layout import Layout
from dfx.ir._document._reading import read, read_fragment, split
from dfx.ir._document._stack import with_deep_stack

__all__ = ["Document", "Layout", "ir", "read", "read_fragment", "split", "with_deep_stack"]
