"""The ops of Enzyme and Enzyme-JAX that dfx knows. The bindings lack both dialects, so these are unregistered ops.

`syntax` converts them to generic form before MLIR parses a text and back after it prints one. `checks` verifies them.
"""

from __future__ import annotations

from enum import Enum, auto

REGION_OPS = ("enzyme.autodiff_region", "enzyme.fwddiff_region")
YIELD = "enzyme.yield"
WRAPPER = "enzymexla.xla_wrapper"
MEMCPY = "enzymexla.memcpy"
TO_MEMREF = "enzymexla.pointer2memref"
TO_POINTER = "enzymexla.memref2pointer"
OPS = frozenset([*REGION_OPS, YIELD, WRAPPER, MEMCPY, TO_MEMREF, TO_POINTER])
TERMINATORS = frozenset([YIELD])


class Style(Enum):
    """How an op's properties are written."""

    DICTIONARY = auto()  # <{width = 2 : i64}>
    KEYED = auto()  # <width = 2>
    ATTRIBUTES = auto()  # {width = 2 : i64}, among the attributes


def family(op_name: str) -> str:
    """The two region ops share a spelling."""
    return REGION_OPS[0] if op_name in REGION_OPS else op_name


class Spelling:
    """How a file first wrote each family of ops."""

    def __init__(self) -> None:
        self.custom: dict[str, bool] = {}
        self.styles: dict[str, Style] = {}
        self.old_activities: bool | None = None  # #enzyme<activity enzyme_dup>, not #enzyme.activity<enzyme_dup>
        # The names of the properties, in the order of Enzyme's definitions. A file may show that there are more.
        self.properties: dict[str, list[bytes]] = {
            REGION_OPS[0]: [b"activity", b"ret_activity", b"width", b"strong_zero", b"atomic_add", b"fn"],
            WRAPPER: [b"fn", b"arg_attrs", b"res_attrs", b"num_specialized"],
        }

    def prefer_custom(self) -> None:
        """Forget the forms that were seen, and write as the Enzyme that spells activities this way would."""
        self.custom.clear()
        self.styles = {REGION_OPS[0]: Style.ATTRIBUTES} if self.old_activities else {}
