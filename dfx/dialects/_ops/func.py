"""The func dialect."""

from dfx.dialects._calls import CALL
from dfx.dialects._row import FUNCTION, RETURN, Role, Row, table

TABLE = table(
    "func",
    ("func", FUNCTION),
    ("return", RETURN),
    ("call", CALL),
    ("constant", Row(role=Role.REFERENCE, effects=())),
    ("call_indirect", Row(role=Role.INDIRECT)),
    others_are_plain=False,
)
