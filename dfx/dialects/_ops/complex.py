"""The complex dialect."""

from dfx.dialects._row import PURE, Row, table

_TOTAL = """
    abs add angle atan2 bitcast conj cos create div eq exp expm1 im log log1p mul neg neq pow powi re rsqrt sign sin
    sqrt sub tan tanh"""

TABLE = table("complex", (_TOTAL, PURE), ("constant", Row(constant="value", effects=())))
