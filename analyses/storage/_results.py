"""The results of a public function that a caller could not safely donate, because their buffers are not their own."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from analyses.storage._arguments import IMPORT, Arguments, is_consuming
from analyses.storage._handles import WRITE_BACK, Handles
from analyses.storage._sharing import Held, Holder, Sharing, sharers
from dfx import Facts
from dfx.dialects import Role
from dfx.ir import Op, Type, Value

EXPORT = "stream.tensor.export"


class SharedResult(NamedTuple):
    end: Op
    """The return."""
    operand: int
    type: Type
    reason: str
    """It completes "the result ..."."""
    can_be_donated: bool
    """Whether some function of the module overwrites an argument of its type."""


def shared_results(facts: Facts) -> Iterator[SharedResult]:
    """Of results that may be one buffer, all but one are listed.

    A result that is an argument, unchanged, is listed only if it can be donated. Otherwise nothing ever writes it.
    """
    explorer = facts.explorer
    for end in explorer.with_role(Role.RETURN):
        function = end.function
        if function and end.parent is function and explorer.is_open(function) and Sharing.is_reached(facts, end):
            yield from _shared_at(facts, end, function)


def _shared_at(facts: Facts, end: Op, function: Op) -> Iterator[SharedResult]:
    handles, kept, state = facts.shared(Handles), facts.shared(Arguments).kept, facts[Sharing, end]
    views = [index for index, each in enumerate(end.operands) if each.type.text == "!hal.buffer_view"]
    owners: dict[Holder, int] = {}
    for index in sorted(views, key=lambda index: not _is_written_back(facts, end.operand(index))):
        view = end.operand(index)
        type = view.home.attribute("source_encoding") if view.home.name == EXPORT else None
        if (type := type or declared_type(facts, function, index, is_result=True)) is None:
            continue  # the model deals in buffer views itself, and means to return this very one
        root = handles.root(view)
        holders = {root, *sharers(state, root)}
        can_be_donated = any(_fits(type, each) for each in facts.shared(_donated_types))
        if others := [owners[each] for each in holders if each in owners]:
            yield SharedResult(end, index, type, f"may share its buffer with result {min(others)}", can_be_donated)
        elif Held.PARAMETER in holders:
            yield SharedResult(end, index, type, Held.PARAMETER.value, can_be_donated)
        elif can_be_donated and (arguments := [each.index for each in kept & holders if isinstance(each, Value)]):
            yield SharedResult(end, index, type, f"may be the buffer of argument {min(arguments)}", can_be_donated)
        else:
            owners |= dict.fromkeys(holders & {root, Held.OUTSIDE}, index)


def _is_written_back(facts: Facts, value: Value) -> bool:
    """Whether it names the result of a write into the storage that the caller gave for it."""
    root = facts.shared(Handles).root(value)
    while value is not root and value.home.attribute(WRITE_BACK) is None:
        sources = [flow.source for flow in facts.explorer.flows_to(value) if isinstance(flow.source, Value)]
        value = sources[0] if sources else root
    return value.home.attribute(WRITE_BACK) is not None


def _donated_types(facts: Facts) -> set[Type]:
    return {op.attribute("result_encoding") for op in facts.explorer.ops(IMPORT) if is_consuming(op)}


def _fits(one: Type, other: Type) -> bool:
    """Whether one tensor can have both types."""
    a, b = one.shape or (), other.shape or ()
    return (
        one.element is other.element
        and len(a) == len(b)
        and all(None in pair or len(set(pair)) == 1 for pair in zip(a, b, strict=True))
    )


def declared_type(facts: Facts, function: Op, index: int, *, is_result: bool) -> Type | None:
    """The tensor type that an argument or a result had in the model. IREE's wrapper keeps it for reflection."""
    declaration = function.attribute("iree.reflection", {}).get("iree.abi.declaration", "")
    inputs, _, results = declaration.partition(") -> (")
    listed = re.split(r"(?:^|\(|, )%[^\s:]+: ", results if is_result else inputs)[1:]
    found = re.match(r"tensor<[\w?]+(<\w+>)?>", listed[index]) if index < len(listed) else None
    return facts.program.type(re.sub(r"(?<=[x<])[su]i(?=\d)", "i", found[0])) if found else None
