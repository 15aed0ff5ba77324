"""Resource usage as relations."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from analyses.relations._phase import has_stream_ops
from dfx import Facts
from dfx.dialects import Node
from dfx.ir import Op, Value
from dfx.query import relation
from dfx.solver import Explanation

if TYPE_CHECKING:
    from analyses.usage import ResourceUsage

# Spelled out, so that the analysis is imported only if a rule needs it.
_LIFETIMES = ("external", "staging", "transient", "variable", "constant")
_BITS = (
    *("indirect", "external", "mutable", "constant", "transfer_read", "transfer_write", "staging_read"),
    *("staging_write", "dispatch_read", "dispatch_write", "global_read", "global_write", "global_storage"),
)


def _states(facts: Facts) -> Iterable[tuple[Value, ResourceUsage]]:
    from analyses.usage import ResourceUsage

    values = list(ResourceUsage.positions(facts))
    return zip(values, facts.states(ResourceUsage, values), strict=True)


def _why_bit(facts: Facts, value: Value, label: str) -> Explanation:
    from analyses.usage import ResourceUsage, Usage

    return facts.why(ResourceUsage, value, next(bit for bit in Usage if bit.labels == [label]))


def _why_lifetime(facts: Facts, value: Node, *_: object) -> Explanation:
    from analyses.usage import ResourceUsage

    return facts.why(ResourceUsage, value)


def _why_copy(facts: Facts, op: Op, source: Value, target: Node, cause: str) -> Explanation:
    from analyses.usage import ResourceUsage

    explanation = ResourceUsage.explain_op(facts, op)
    assert explanation
    return explanation._replace(steps=explanation.steps + _why_lifetime(facts, target).steps)


def _summary(facts: Facts, part: str) -> Any:
    """An export lists every relation, also of a program that has nothing to do with streams."""
    from analyses.usage import is_resource, summarize

    return getattr(facts.shared(summarize), part) if any(map(is_resource, facts.program.values())) else ()


@relation(value="Value", bit=_BITS, why=_why_bit, precondition=has_stream_ops)
def usage(facts: Facts) -> Iterator[tuple[Any, ...]]:
    """What may be done with a resource: indirect, external, mutable, constant, transfer_read, transfer_write,
    staging_read, staging_write, dispatch_read, dispatch_write, global_read, global_write or global_storage.
    """
    labels: dict[int, list[str]] = {}
    for value, state in _states(facts):
        if state.assumed not in labels:
            labels[state.assumed] = state.answer.labels
        yield from ((value, label) for label in labels[state.assumed])


@relation(value="Value", name=_LIFETIMES, why=_why_lifetime, precondition=has_stream_ops)
def lifetime(facts: Facts) -> Iterator[tuple[Any, ...]]:
    """The lifetime that refinement gives a resource: external, staging, transient, variable or constant."""
    return ((value, state.lifetime) for value, state in _states(facts) if state.lifetime)


@relation(value="Value", op="Op", precondition=has_stream_ops)
def buffer(facts: Facts) -> Iterator[tuple[Any, ...]]:
    """The resources that are new storage and not another's new name, with the op that makes or brings in each."""
    return ((buffer.value, buffer.op) for buffer in _summary(facts, "buffers"))


@relation(op="Op", source="Value", target="Value", cause="symbol", why=_why_copy, precondition=has_stream_ops)
def copy(facts: Facts) -> Iterator[tuple[Any, ...]]:
    """The clones, transfers, slices, updates and copy commands that IREE will run, and why. If its passes fail on the
    program, every op that may copy has a row, and the cause starts with "unknown".
    """
    return ((copy.op, copy.source, copy.target, copy.cause) for copy in _summary(facts, "copies"))
