"""Verifies Enzyme's ops as far as the analyses rely on them. MLIR checks little of an unregistered op."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dfx.ir._bindings import all_ops, ir
from dfx.ir._diagnostics import op_error
from dfx.ir._enzyme import MEMCPY, OPS, REGION_OPS, TO_MEMREF, TO_POINTER, WRAPPER, YIELD
from dfx.ir._guards.disguise import PREFIX, real_name

_ACTIVITY = re.compile(
    r"#enzyme(?:\.activity<|<activity\s)\s*enzyme_(active|dup|const|dupnoneed|activenoneed|constnoneed)\s*>"
)


def check_enzyme_ops(root: Any, name: str) -> list[Any]:
    """Raise an InputError for the first of Enzyme's ops under `root` that is not well formed. Gives the region ops."""
    symbol_tables: dict[Any, Any] = {}
    held_names = {*OPS, *(PREFIX + op_name for op_name in OPS)}
    ops = [op for op in all_ops(root) if op.name in held_names]
    for op in ops:
        if problem := _problem(op, real_name(op.name), symbol_tables):
            raise op_error(op, problem, name)
    return [op for op in ops if len(op.regions)]


@contextmanager
def dominance_enforced(region_ops: list[Any]) -> Iterator[None]:
    """While this lasts, MLIR's verifier finds uses before definitions in the bodies of `region_ops`.

    It takes an unregistered op's region for an unordered graph unless that has a second block, so each gets one for
    the time being.
    """
    added = []
    try:
        for op in region_ops:
            added.append(op.regions[0].blocks.append())
            ir.Operation.create(YIELD, loc=op.location, ip=ir.InsertionPoint(added[-1]))
        yield
    finally:
        if added:  # the bindings erase a block only along with an op
            holder = ir.Operation.create(REGION_OPS[0], regions=1, loc=region_ops[0].location, ip=False)
            for block in added:
                block.append_to(holder.regions[0])
            holder.erase()


def _problem(op: Any, name: str, symbol_tables: dict[Any, Any]) -> str | None:
    if len(op.successors):
        return "cannot have successors"
    if name in REGION_OPS:
        return _body_problem(op) or _activity_problem(op)
    if len(op.regions):
        return "cannot have regions"
    if name == YIELD:
        return _yield_problem(op)
    if name == WRAPPER:
        return _wrapper_problem(op, symbol_tables)
    operands, results = [_kind(value) for value in op.operands], [_kind(value) for value in op.results]
    if name == TO_MEMREF and (operands, results) != (["pointer"], ["memref"]):
        return "must take one LLVM pointer and give one memref"
    if name == TO_POINTER and (operands, results) != (["memref"], ["pointer"]):
        return "must take one memref and give one LLVM pointer"
    if name == MEMCPY and (
        operands != ["token"] * (len(operands) - 3) + ["memref", "memref", "index"] or results not in ([], ["token"])
    ):
        return "must take any async tokens, a target memref, a source memref and an index, and give at most a token"
    return None


def _kind(value: Any) -> str:
    if isinstance(value.type, ir.MemRefType):
        return "memref"
    spelled = str(value.type)
    return "pointer" if spelled.startswith("!llvm.ptr") else "token" if spelled == "!gpu.async.token" else spelled


def _body_problem(op: Any) -> str | None:
    if len(op.regions) != 1 or not len(op.regions[0].blocks):
        return "must have one region, with a body"
    for block in op.regions[0].blocks:
        if not len(block.operations) or not _may_end_a_block(block.operations[-1].operation):
            return f"has a block with no terminator; end it with '{YIELD}'"
    return None


def _may_end_a_block(op: Any) -> bool:
    if (name := real_name(op.name)) in OPS:
        return name == YIELD
    return bool(op.has_trait(ir.IsTerminatorTrait) if op.context.is_registered_operation(op.name) else op.successors)


def _activity_problem(op: Any) -> str | None:
    for key in ("activity", "ret_activity"):
        listed = op.attributes.get(key)
        if not isinstance(listed, ir.ArrayAttr) or not all(_activity(entry) for entry in listed):
            return f"requires '{key}', a list of activities such as [#enzyme.activity<enzyme_dup>]"
    activities = [_activity(entry) for entry in op.attributes["activity"]]
    arguments = len(op.regions[0].blocks[0].arguments)
    if len(activities) != arguments:
        return f"has {len(activities)} entries in 'activity' for {arguments} arguments of its body"
    needed = arguments + sum(activity in ("dup", "dupnoneed") for activity in activities)
    if len(op.operands) < needed:
        return f"has {len(op.operands)} operands, but its arguments and their shadows need {needed}"
    return None


def _activity(attribute: Any) -> str | None:
    match = _ACTIVITY.fullmatch(str(attribute))
    return match[1] if match else None


def _yield_problem(op: Any) -> str | None:
    if real_name(op.parent.name) not in REGION_OPS:
        return f"expects its parent to be '{REGION_OPS[0]}' or '{REGION_OPS[1]}'"
    if op.block.operations[-1].operation != op:
        return "must be the last operation in its block"
    return "cannot have results" if len(op.results) else None


def _wrapper_problem(op: Any, symbol_tables: dict[Any, Any]) -> str | None:
    callee = op.attributes.get("fn")
    if not isinstance(callee, (ir.SymbolRefAttr, ir.FlatSymbolRefAttr)):
        return "requires 'fn', the function that it calls"
    function = _look_up(callee, op, symbol_tables)
    if function is None or "function_type" not in function.attributes:
        return f"calls {callee}, which is not a function"
    count = op.attributes.get("num_specialized")
    if count is not None and not (isinstance(count, ir.IntegerAttr) and 0 <= count.value <= len(op.operands)):
        return f"requires 'num_specialized' to be between 0 and its {len(op.operands)} inputs"
    for key in ("arg_attrs", "res_attrs"):
        listed = op.attributes.get(key)
        if listed is not None and not (
            isinstance(listed, ir.ArrayAttr) and all(isinstance(entry, ir.DictAttr) for entry in listed)
        ):
            return f"requires '{key}' to be a list of dictionaries"
    return None


def _look_up(reference: Any, user: Any, symbol_tables: dict[Any, Any]) -> Any:
    def table(op: Any) -> Any:
        if op not in symbol_tables:
            try:
                symbol_tables[op] = ir.SymbolTable(op)
            except TypeError:
                symbol_tables[op] = None
        return symbol_tables[op]

    found = user.parent
    while table(found) is None:
        found = found.parent
    try:
        for name in ir.SymbolRefAttr(reference).value:
            if table(found) is None:
                return None
            found = table(found)[name].operation
    except KeyError:
        return None
    return found
