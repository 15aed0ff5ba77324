"""IREE's encoding dialect, which changes the layout of a tensor."""

from dfx.dialects._row import PARTIAL, table

TABLE = table("iree_encoding", ("set_encoding unset_encoding", PARTIAL))
