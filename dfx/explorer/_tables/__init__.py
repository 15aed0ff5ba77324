"""The built-in dialect tables."""

from dfx.explorer._tables import _buffers, _control, _core, _enzyme, _iree, _llvm, _tensors

BUILT_IN = tuple(
    dialect for table in (_core, _control, _iree, _buffers, _tensors, _llvm, _enzyme) for dialect in table.DIALECTS
)
