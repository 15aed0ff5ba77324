"""Buffers of `stream.async` ops that IREE would hand on wrongly: to a caller, and to a kernel."""

from __future__ import annotations

from analyses.formulas import formula_of
from analyses.miscompiles import partial_words, reshaped_storage
from analyses.target import target_of
from dfx import Facts, InputError, Plan, rewrite
from dfx.dialects import FlowKind, stream
from dfx.ir import Op, Value
from rewrites._stream.regions import Arithmetic


@rewrite(repeat=False)
def keep_result_shapes(facts: Facts) -> Plan:
    """Import only the buffer of an argument that is storage for a result, so that the result gets its own view."""
    plan = Plan(facts.program)
    for each in reshaped_storage(facts):
        buffer = plan.create(
            stream.BufferOfView.name, [each.buffer], [facts.program.type("!hal.buffer")], before=each.op
        )
        each.set(plan, buffer=buffer.result)
        plan.did(
            each.op, "takes only the buffer of its argument, as IREE would return the result with that one's shape"
        )
    return plan


@rewrite(repeat=False)
def pad_to_words(facts: Facts) -> Plan:
    """Give a kernel that emulates narrow elements only buffers that end at a whole word."""
    facts = facts.with_executables()
    padding = _Padding(facts)
    for dispatch in stream.Dispatch.all(facts.explorer):
        if numbers := partial_words(facts, dispatch):
            padding.pad(dispatch, numbers)
            padding.plan.did(
                dispatch.op, "gets padded buffers, as the target would lose the elements in a partial word"
            )
    padding.cut_results()
    return padding.plan


class _Padding:
    def __init__(self, facts: Facts) -> None:
        self._facts, self.plan = facts, Plan(facts.program)
        self._results: dict[Value, tuple[Value, Value]] = {}
        """Each result that is now padded, with the size that it had and the one that it has."""
        self._served: set[tuple[Op, int]] = set()
        """The uses that take a padded buffer."""

    def pad(self, dispatch: stream.Dispatch, numbers: list[int]) -> None:
        op, flows_to = dispatch.op, self._facts.explorer.flows_to
        tied = {flow.operand: result for result in op.results for flow in flows_to(result) if flow.kind is FlowKind.TIE}
        results = [tied.get(binding.operands["resource"]) for binding in dispatch.bindings]
        results += [result for result in op.results if not flows_to(result)]
        for number in numbers:
            result, binding = results[number], dispatch.bindings[number] if number < len(dispatch.bindings) else None
            size = binding["size"] if binding else dispatch.result_sizes[result.index if result else 0]
            word = self.plan.constant(target_of(self._facts, op).least_access, size.type, before=op)
            padded = Arithmetic(self._facts, self.plan, op).align(size, word)
            if binding:
                resource = self._padded_operand(dispatch, binding, padded)
                binding.set(self.plan, resource=resource, size=padded, end=padded, length=padded)
                self._served.add((op, binding.operands["resource"]))
            if result:
                self.plan.set_operand(op, dispatch.indices("result_sizes")[result.index], padded)
                self._results[result] = size, padded

    def _padded_operand(self, dispatch: stream.Dispatch, binding: stream.Binding, padded: Value) -> Value:
        op, resource, size = dispatch.op, binding["resource"], binding["size"]
        if formula_of(self._facts, binding["length"]) != formula_of(self._facts, size):
            problem = "this takes narrow elements that end within a word, and the target would lose those"
            raise InputError(f"{problem}; give the model itself", op.source or op.location)
        if resource in self._results:
            return resource
        type = (
            self._facts.program.type("!stream.resource<*>")
            if stream.lifetime_of(resource) == "constant"
            else resource.type
        )
        attributes = {"affinity": dispatch.affinity}
        room = self.plan.create(stream.AsyncAlloca.name, [padded], [type], attributes, before=op).result
        operands = [room, padded, binding["offset"], size, resource, size]
        return self.plan.create(stream.Update.name, operands, [type], attributes, before=op).result

    def cut_results(self) -> None:
        """All other users get the result without its padding."""
        for result, (size, padded) in self._results.items():
            if uses := [use for use in result.uses if use not in self._served]:
                operands = [result, padded, self.plan.constant(0, size.type, before=result.home), size, size]
                attributes = {"affinity": result.home.attribute("affinity")}
                cut = self.plan.create(stream.Slice.name, operands, [result.type], attributes, after=result.home)
                for user, index in uses:
                    self.plan.set_operand(user, index, cut.result)
