"""The cf dialect."""

from dfx.dialects._control import either_way, switch_conditions
from dfx.dialects._effects import ABORTS
from dfx.dialects._flows import branch
from dfx.dialects._row import Row, table

BRANCH = Row(flows=branch(controls=0), effects=())
CONDITIONAL_BRANCH = Row(flows=branch(controls=1), conditions=lambda op: either_way(op.operand(0)), effects=())
SWITCH = Row(flows=branch(controls=1), conditions=switch_conditions, effects=())

TABLE = table(
    "cf",
    ("br", BRANCH),
    ("cond_br", CONDITIONAL_BRANCH),
    ("switch", SWITCH),
    ("assert", Row(asserts=lambda op: op.operand(0), effects=ABORTS)),
    others_are_plain=False,
)
