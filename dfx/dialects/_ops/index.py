"""The index dialect. IREE's MLIR lacks it, so its ops are read in generic form, and nothing has verified them."""

from dfx.dialects._row import Row, table

TABLE = table("index", ("constant", Row(constant="value", effects=())), others_are_plain=False)
