"""Give every resource the lifetime that its usage calls for."""

from __future__ import annotations

from analyses.usage import Lifetime, ResourceUsage, ResourceUsageFavoringTransients, StorageGroups, is_resource
from dfx import Facts, Plan, rewrite
from dfx.dialects import Flow, FlowKind, Node, Role, Slot, stream
from dfx.ir import EditError, Op, Type, Value

_UNKNOWN = "!stream.resource<*>"
_UNFOLDABLE = "util.unfoldable_constant"


@rewrite(repeat=False)
def refine_usage(facts: Facts, *, favor_transients: bool = False, protect_copies: bool = True) -> Plan:
    """Replace each unknown resource lifetime, and turn casts into transfers or nothing."""
    refinement = _Refinement(facts, ResourceUsageFavoringTransients if favor_transients else ResourceUsage)
    refinement.retype_values()
    refinement.retype_symbols()
    for cut in {(cut.op, cut.operand): cut for cut in facts.shared(StorageGroups).cuts}.values():
        refinement.separate(cut)
    for cast in facts.explorer.ops(stream.Cast.name):
        refinement.resolve(cast)
    if protect_copies and facts.explorer.ops(stream.Clone.name, stream.Transfer.name):
        from rewrites._stream.endangered_copies import endangered_copies  # which loads the storage analysis

        for copy, follows_copy, feeds_copy in endangered_copies(facts, refinement.lifetime):
            refinement.protect(copy, follows_copy=follows_copy, feeds_copy=feeds_copy)
    return refinement.plan


class _Refinement:
    def __init__(self, facts: Facts, kind: type[ResourceUsage]) -> None:
        self.program, self.explorer, self.plan = facts.program, facts.explorer, Plan(facts.program)
        self._facts, self._kind, self._groups = facts, kind, facts.shared(StorageGroups).groups
        self._types = {each: self.program.type(each.type_text) for each in Lifetime} if self._groups else {}
        self._ops = self.program.ops()
        self._kept: dict[Value, Value] = {}

    def lifetime(self, node: Node) -> Lifetime:
        if (lifetime := self._facts.state(self._kind, node).lifetime) is None:
            place = (node.op if isinstance(node, Slot) else node).location
            raise EditError(f"{node} has no lifetime, because the budget ran out before it was solved", place)
        return lifetime

    def type_of(self, node: Node) -> Type:
        return self._types[self.lifetime(node)] if is_resource(node) else self._container(node.type)

    def _container(self, type: Type) -> Type:
        """What goes through a pointer, a list or a function value is out of sight, and so external."""
        return (
            self.program.type(type.text.replace(_UNKNOWN, Lifetime.EXTERNAL.type_text))
            if _UNKNOWN in type.text
            else type
        )

    def retype_values(self) -> None:
        members: dict[Lifetime, list[Node]] = {lifetime: [] for lifetime in self._types}
        for group, state in zip(self._groups, self._facts.states(self._kind, self._groups), strict=True):
            members[state.lifetime or self.lifetime(group.members[0])] += group.members
        for lifetime, type in self._types.items():
            if values := [node for node in members[lifetime] if node.type is not type and isinstance(node, Value)]:
                self.plan.retype(values, type)
        containers = {type for type in self.program.types() if _UNKNOWN in type.text and type.text != _UNKNOWN}
        for value in self.program.values() if containers else ():
            if value.type in containers:
                self.plan.retype(value, self._container(value.type))
        for op in self.explorer.ops(_UNFOLDABLE):
            self._retype_attribute(op, "value", op.result)

    def retype_symbols(self) -> None:
        for op in self.explorer.with_role(Role.GLOBAL):
            self._retype_global(op)
        for op in self.explorer.with_role(Role.FUNCTION):
            self._retype_function(op)

    def _retype_global(self, op: Op) -> None:
        slot = self.explorer.storage(op)
        if (type := self.type_of(slot)) is not slot.type:
            self.plan.set_attribute(op, "type", type)
            self._retype_attribute(op, "initial_value", slot)

    def _retype_attribute(self, op: Op, name: str, holder: Node) -> None:
        """An attribute such as `#util.uninitialized : TYPE` repeats the type of what holds it."""
        old, new = holder.type, self.type_of(holder)
        if old is not new and (text := str(op.attributes.get(name))).endswith(old.text):
            self.plan.set_attribute(op, name, self.program.attribute(text.removesuffix(old.text) + new.text))

    def _retype_function(self, function: Op) -> None:
        sides = self.explorer.parameters(function), self.explorer.results(function)
        type_of = self._agreed_type if function.dialect == "stream" else self.type_of
        types = [[type_of(node) for node in side] for side in sides]
        if types != [[node.type for node in side] for side in sides]:
            self.plan.set_attribute(function, "function_type", self.program.function_type(*types))

    def _agreed_type(self, slot: Node) -> Type:
        """In a stream.async.func `*` accepts any lifetime, so it stays where the calls differ."""
        ends = [flow.source for flow in self.explorer.flows_to(slot)]
        ends += [flow.target for flow in self.explorer.flows_from(slot)]
        types = {self.type_of(end) for end in ends or [slot]}
        return types.pop() if len(types) == 1 else slot.type

    def separate(self, cut: Flow) -> None:
        """Put a transfer on a flow whose two ends got different lifetimes."""
        source, target, op = cut.source, cut.target, cut.op
        have, want = self.lifetime(source), self.lifetime(target)
        assert isinstance(source, Value)
        assert cut.operand is not None
        if have is want or (cut.kind is FlowKind.TIE and self._is_as_declared(source, target)):
            return
        if have is Lifetime.STAGING and cut.kind is FlowKind.TIE and isinstance(target, Value):
            # The op must keep its staging buffer, so it is the result that is copied for those who use it.
            self.plan.retype(target, self._types[have])
            copy = self._transfer(target, want, before=self._ops[op.index + 1], like=op)
            self._kept[target] = copy
            for user, index in target.uses:
                self.plan.set_operand(user, index, copy)
        else:
            copy = self._transfer(self._replacement(source), want, before=op, like=op)
            self.plan.set_operand(op, cut.operand, copy)
        self.plan.did(op, f"needs a transfer from {have} to {want}")

    def _is_as_declared(self, *nodes: Node) -> bool:
        return all(self.type_of(node) is node.type for node in nodes)

    def _transfer(self, value: Value, lifetime: Lifetime, *, before: Op, like: Op) -> Value:
        size = self.plan.create(stream.Size.name, [value], [self.program.type("index")], before=before, like=like)
        return self._create_transfer([value, size.result, size.result], self._types[lifetime], before, like)

    def _create_transfer(self, operands: list[Value], type: Type, before: Op, like: Op) -> Value:
        affinities = dict.fromkeys(("source_affinity", "target_affinity"), like.attributes.get("affinity"))
        return self.plan.create(stream.Transfer.name, operands, [type], affinities, before=before, like=like).result

    def resolve(self, cast: Op) -> None:
        """A cast between equal lifetimes is nothing; between different ones it is a transfer."""
        source = cast.operand(0)
        have, want = self.lifetime(source), self.lifetime(cast.result)
        source = self._replacement(source)
        if have is not want or source is cast.result:  # in unreachable code, casts can form a cycle
            source = self._create_transfer([source, *cast.operands[1:]], self._types[want], cast, cast)
            self.plan.did(cast, f"becomes a transfer from {have} to {want}")
        self._kept[cast.result] = source
        self.plan.replace_uses(cast.result, source)
        self.plan.erase(cast)

    def protect(self, copy: Op, *, follows_copy: bool, feeds_copy: bool) -> None:
        """Tie a copy's source to a later op, which IREE takes for a write. Barriers part it from other copies."""
        if any(
            user.name == stream.TimepointBarrier.name and user.index == copy.index + 1
            for user, _ in copy.operand(0).uses
        ):
            return
        source, result = self._replacement(copy.operand(0)), copy.result
        have, timepoint = self.type_of(copy.operand(0)), self.program.type(stream.TIMEPOINT)
        if follows_copy:
            source = self.plan.create(stream.Barrier.name, [source], [have], before=copy).result
            self.plan.set_operand(copy, 0, source)
        tie = self.plan.create(stream.TimepointBarrier.name, [source, copy.operand(1)], [have, timepoint], after=copy)
        kept = self.plan.create(stream.Barrier.name, [tie.result], [have], after=tie)
        if feeds_copy:
            barrier = self.plan.create(stream.Barrier.name, [source], [self.type_of(result)], after=kept)
            self.plan.replace_uses(result, barrier.result)
            self.plan.set_operand(barrier, 0, result)
            self._kept[result] = barrier.result
        self.plan.did(copy, "is protected, as IREE could drop it and let a write hit a value that is still needed")

    def _replacement(self, value: Value) -> Value:
        while value in self._kept:
            value = self._kept[value]
        return value
