"""The arith dialect. Its floating-point ops assume the default environment, as LLVM's do."""

from dfx.dialects._effects import division
from dfx.dialects._expressions import applies, comparison
from dfx.dialects._flows import FlowKind, passes
from dfx.dialects._row import PURE, Row, table

# Overflow, and a shift by the width or more, give poison, which is harmless until it is used.
_INTEGER = "addi subi muli andi ori xori shli shrsi shrui minsi maxsi minui maxui"
_FLOAT = """
    addf cmpf convertf divf extf flush_denormals fptosi fptoui maximumf maximumnumf maxnumf minimumf minimumnumf minnumf
    mulf negf remf scaling_extf scaling_truncf sitofp subf truncf uitofp"""


def _total(*functions: str) -> Row:
    return Row(computes=applies(*functions), effects=())


def _division(name: str) -> tuple[str, Row]:
    return name, Row(computes=applies(name), effects=division(signed=name.endswith("si")))


TABLE = table(
    "arith",
    ("constant", Row(constant="value", effects=())),
    (_FLOAT, PURE),
    *((name, _total(name)) for name in _INTEGER.split()),
    *map(_division, ("divsi", "divui", "remsi", "remui", "ceildivsi", "ceildivui", "floordivsi")),
    ("extsi trunci index_cast bitcast", _total("extsi")),
    ("extui index_castui", _total("extui")),
    ("addui_extended", _total("addi", "carry")),
    ("subui_extended", _total("subi", "ult")),
    ("mulsi_extended", _total("muli", "mulsi_high")),
    ("mului_extended", _total("muli", "mului_high")),
    ("cmpi", Row(computes=comparison, effects=())),
    ("select", Row(flows=passes(FlowKind.SELECT, 1, 2), computes=applies("select"), effects=())),
)
