"""The math dialect."""

from dfx.dialects._row import PARTIAL, PURE, table

_TOTAL = """
    absf absi acos acosh asin asinh atan atan2 atanh cbrt ceil clampf copysign cos cosh ctlz ctpop cttz erf erfc exp
    exp2 expm1 floor fma fpowi isfinite isinf isnan isnormal log log10 log1p log2 powf round roundeven rsqrt sin sincos
    sinh sqrt tan tanh trunc"""

TABLE = table(
    "math",
    (_TOTAL, PURE),
    ("ipowi", PARTIAL),  # zero to a negative power divides by zero
)
