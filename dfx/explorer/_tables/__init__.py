"""The built-in dialect tables."""

from dfx.explorer._tables import _control, _core, _iree

BUILT_IN = (*_core.DIALECTS, *_control.DIALECTS, *_iree.DIALECTS)
