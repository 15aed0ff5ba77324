"""The chlo dialect: the ops that JAX emits and StableHLO has no name for."""

from dfx.dialects._effects import undefined_if
from dfx.dialects._ops.stablehlo import has_dynamic_shape
from dfx.dialects._row import PARTIAL, UNKNOWN, Row, table

_VALUES = """
    _asin_acos_kernel acos acosh asin asinh atan atanh bessel_i1e broadcast_add broadcast_and broadcast_atan2
    broadcast_compare broadcast_complex broadcast_maximum broadcast_minimum broadcast_multiply broadcast_next_after
    broadcast_or broadcast_polygamma broadcast_power broadcast_select broadcast_shift_left broadcast_subtract
    broadcast_shift_right_arithmetic broadcast_shift_right_logical broadcast_xor broadcast_zeta conj constant
    constant_like cosh digamma erf erf_inv erfc is_inf is_neg_inf is_pos_inf lgamma mulhi next_after polygamma sinh
    square tan top_k zeta"""

TABLE = table(
    "chlo",
    (_VALUES, Row(effects=undefined_if(has_dynamic_shape))),
    ("broadcast_divide broadcast_remainder ragged_dot", PARTIAL),
    ("scan", UNKNOWN),
)
