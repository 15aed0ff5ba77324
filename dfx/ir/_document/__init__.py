"""File handling: from the bytes of a user's file to a verified MLIR module, and back.

document = read(data, "model.mlir")
document.write(sys.stdout.buffer)
"""

from dfx.ir._document.document import Document
from dfx.ir._document.reading import read, read_file, read_fragment, split

__all__ = ["Document", "read", "read_file", "read_fragment", "split"]
