"""The ub dialect."""

from dfx.dialects._row import PURE, UNREACHABLE, table

TABLE = table("ub", ("poison", PURE), ("unreachable", UNREACHABLE))
