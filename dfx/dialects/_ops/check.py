"""IREE's check dialect, in which tests state what they expect."""

from dfx.dialects._ops.hal import inspection
from dfx.dialects._row import Row, table

_EXPECTATIONS = """
    expect_all_true expect_almost_eq expect_almost_eq_const expect_eq expect_eq_const expect_false expect_true"""

TABLE = table("check", (_EXPECTATIONS, Row(effects=inspection, captures=())), others_are_plain=False)
