"""The builtin dialect."""

from dfx.dialects._row import SYMBOL_TABLE, Row, table

TABLE = table(
    "builtin",
    ("module", SYMBOL_TABLE),
    ("unrealized_conversion_cast", Row(is_opaque=True, effects=())),
    others_are_plain=False,
)
