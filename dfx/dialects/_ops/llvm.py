"""The llvm dialect."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from dfx.dialects._calls import CALL
from dfx.dialects._effects import (
    ABORTS,
    FENCE,
    UNDEFINED,
    Effect,
    Hazard,
    Memory,
    allocates,
    division,
    frees,
    reads,
    reads_through,
    valid_sizes,
    writes,
    writes_through,
)
from dfx.dialects._expressions import Apply, Expression, applies, comparison, mixed
from dfx.dialects._flows import Flow, FlowKind, pairs, passes
from dfx.dialects._ops.cf import BRANCH, CONDITIONAL_BRANCH, SWITCH
from dfx.dialects._row import (
    ANY_EFFECT,
    FUNCTION,
    PARTIAL,
    PURE,
    RETURN,
    UNKNOWN,
    UNREACHABLE,
    Role,
    Row,
    Runs,
    table,
)
from dfx.dialects._views import Offset, View, unchanged
from dfx.ir import Op, Value


def _with(prefix: str, names: str) -> str:
    return " ".join(prefix + name for name in names.split())


_TOTAL = """
    extractelement fadd fcmp fdiv fmul fneg fpext fptosi fptoui fptrunc frem fsub insertelement shufflevector sitofp
    uitofp mlir.metadata_as_value mlir.none mlir.poison mlir.undef"""
_TOTAL_INTRINSICS = """
    abs acos arithmetic.fence asin atan atan2 bitreverse bswap ceil clmul copysign cos cosh ctlz ctpop cttz exp exp10
    exp2 fabs floor fma fmuladd frexp fshl fshr get.active.lane.mask is.constant is.fpclass ldexp llrint llround log
    log10 log2 lrint lround matrix.multiply matrix.transpose maximum maximumnum maxnum minimum minimumnum minnum modf
    nearbyint pdep pext pow powi rint round roundeven sadd.sat sadd.with.overflow scmp sin sincos sinh
    smul.with.overflow smulh sqrt sshl.sat ssub.sat ssub.with.overflow stepvector tan tanh trunc uadd.sat
    uadd.with.overflow ucmp umul.with.overflow umulh ushl.sat usub.sat usub.with.overflow vector.deinterleave2
    vector.extract vector.insert vector.interleave2 vector.repeat vscale eh.typeid.for"""
_REDUCTIONS = "add and fadd fmax fmaximum fmin fminimum fmul mul or smax smin umax umin xor"
_CONSTRAINED = """
    acos asin atan atan2 ceil cos cosh exp exp2 fadd fcmp fcmps fdiv floor fma fmul fmuladd fpext fptosi fptoui fptrunc
    frem fsub ldexp llrint llround log log10 log2 lrint lround maximum maxnum minimum minnum nearbyint pow powi rint
    round roundeven sin sinh sitofp sqrt tan tanh trunc uitofp"""
_COROUTINES = """
    align alloc await.suspend.bool await.suspend.handle await.suspend.void begin dead destroy done end frame free id
    is_in_ramp noop promise resume save size suspend"""
_ARITHMETIC = {
    **{name: f"{name}i" for name in ("add", "sub", "mul", "and", "or", "xor", "shl")},
    "ashr": "shrsi",
    "lshr": "shrui",
    "sext": "extsi",
    "trunc": "extsi",
    "zext": "extui",
    "intr.smax": "maxsi",
    "intr.smin": "minsi",
    "intr.umax": "maxui",
    "intr.umin": "minui",
}
_DIVISIONS = {"sdiv": "divsi", "udiv": "divui", "srem": "remsi", "urem": "remui"}
_DYNAMIC_GEP_INDEX = -(1 << 31)
_DYNAMIC_ROUNDING, _IGNORE_EXCEPTIONS = 7, 0


def _is_pointer(value: Value) -> bool:
    return value.type.text.startswith("!llvm.ptr")


def _pointer_cast(op: Op) -> Iterable[Flow]:
    """On anything but a pointer, these ops make a new value."""
    return pairs(op, 0, op.results, FlowKind.CAST) if _is_pointer(op.result) else ()


def _element_pointer(op: Op, result: Value) -> View:
    element = op.attribute("elem_type")
    first, *inner = mixed(op.attribute("rawConstantIndices"), op.operands[1:], _DYNAMIC_GEP_INDEX) or [0]
    offset: Expression = Apply("muli", first, Apply("sizeof", element))
    return Offset(op.operand(0), Apply("addi", offset, Apply("offsetof", element, *inner)))


def _access(*accesses: Effect, captures: Sequence[int] = ()) -> Row:
    """No other access may pass one that is volatile or atomic."""

    def effects(op: Op) -> Sequence[Effect]:
        is_ordered = op.attribute("volatile_") or op.attribute("isVolatile") or op.attribute("ordering")
        return (*accesses, *FENCE) if is_ordered else accesses

    return Row(effects=effects, captures=captures)


def _constrained(op: Op) -> list[Effect]:
    """It may read the rounding mode; and unless it ignores exceptions, set their flags or trap."""
    environment = Memory.FLOAT_ENVIRONMENT
    effects: list[Effect] = [reads(environment)] if op.attribute("roundingmode") == _DYNAMIC_ROUNDING else []
    if op.attribute("fpExceptionBehavior") != _IGNORE_EXCEPTIONS:
        effects += [reads(environment), writes(environment), Hazard.MAY_ABORT]
    return effects


def _inline_assembly(op: Op) -> Sequence[Effect] | None:
    """It only computes if it has no side effects, no operand in memory, and no pointer to follow. It may still trap."""
    constraints = op.attribute("constraints")
    touches_memory = "*" in constraints or "memory" in constraints or "m" in constraints.replace("=", ",").split(",")
    takes_pointers = any("ptr" in operand.type.text for operand in op.operands)
    return None if op.attribute("has_side_effects") or touches_memory or takes_pointers else UNDEFINED


_POINTER_CAST = Row(flows=_pointer_cast, view=unchanged, effects=())
_VIEW = Row(flows=passes(FlowKind.VIEW, 0), effects=())
_REFERENCE = Row(role=Role.REFERENCE, effects=())
_IN_AND_OUT_OF_SIGHT = Row(role=Role.INDIRECT, effects=())

TABLE = table(
    "llvm",
    # Values
    ("mlir.constant", Row(constant="value", effects=())),
    ("mlir.zero", Row(computes=lambda op: {op.result: 0}, effects=())),
    (_TOTAL, PURE),
    (_with("intr.", _TOTAL_INTRINSICS), PURE),
    (_with("intr.vector.reduce.", f"{_REDUCTIONS} fmaximumnum fminimumnum"), PURE),
    *((name, Row(computes=applies(function), effects=())) for name, function in _ARITHMETIC.items()),
    *(
        (name, Row(computes=applies(function), effects=division(signed=name[0] == "s")))
        for name, function in _DIVISIONS.items()
    ),
    ("icmp", Row(computes=comparison, effects=(), captures=())),
    ("select", Row(flows=passes(FlowKind.SELECT, 1, 2), computes=applies("select"), effects=())),
    ("intr.expect intr.expect.with.probability", Row(computes=lambda op: {op.result: op.operand(0)}, effects=())),
    # A predicated op is undefined if its length is too great, or if an enabled lane divides by zero.
    (_with("intr.vp.", "merge sdiv srem udiv urem"), PARTIAL),
    (_with("intr.vp.reduce.", _REDUCTIONS), PARTIAL),
    (_with("intr.experimental.constrained.", _CONSTRAINED), Row(effects=_constrained)),
    ("extractvalue insertvalue inttoptr", _IN_AND_OUT_OF_SIGHT),
    ("ptrtoint ptrtoaddr", _IN_AND_OUT_OF_SIGHT),
    # Pointers
    ("addrspacecast bitcast freeze intr.ssa.copy", _POINTER_CAST),
    (
        _with("intr.", "launder.invariant.group strip.invariant.group ptr.annotation"),
        replace(_POINTER_CAST, effects=None),
    ),
    ("getelementptr", replace(_VIEW, view=_element_pointer)),
    ("intr.ptrmask intr.threadlocal.address", _VIEW),
    # Memory
    (
        "alloca",
        Row(effects=lambda op: [allocates(automatic=True), *valid_sizes(op.operands)], size_operands=lambda op: [0]),
    ),
    ("load", _access(reads_through(0))),
    ("store", _access(writes_through(1), captures=[0])),
    ("atomicrmw cmpxchg", Row(effects=[reads_through(0), writes_through(0), *FENCE], captures=[1, 2])),
    ("fence", Row(effects=FENCE)),
    ("intr.memcpy intr.memcpy.inline intr.memmove", _access(writes_through(0), reads_through(1))),
    ("intr.memset intr.memset.inline", _access(writes_through(0))),
    (
        _with("intr.", "masked.load masked.expandload vp.load experimental.vp.strided.load matrix.column.major.load"),
        _access(reads_through(0), captures=[2]),
    ),
    (
        _with("intr.", "masked.store masked.compressstore vp.store experimental.vp.strided.store"),
        _access(writes_through(1), captures=[0]),
    ),
    ("intr.matrix.column.major.store", _access(writes_through(1))),
    ("intr.masked.gather", Row(effects=[reads(Memory.REACHABLE)])),
    ("intr.masked.scatter", Row(effects=[writes(Memory.REACHABLE)])),
    ("intr.lifetime.start intr.lifetime.end", Row(effects=[writes_through(-1)], captures=())),
    ("intr.prefetch intr.dbg.declare intr.dbg.value intr.dbg.label", Row(effects=(), captures=())),
    (_with("intr.", "invariant.start invariant.end stacksave vastart vacopy vaend"), ANY_EFFECT),
    (_with("intr.", "annotation var.annotation fake.use experimental.noalias.scope.decl"), ANY_EFFECT),
    (_with("intr.coro.", _COROUTINES), ANY_EFFECT),
    ("intr.stackrestore", Row(effects=[frees(Memory.ANY)])),
    # Control
    ("br", BRANCH),
    ("cond_br", CONDITIONAL_BRANCH),
    ("switch", SWITCH),
    ("unreachable", UNREACHABLE),
    ("intr.assume", Row(asserts=lambda op: op.operand(0), effects=UNDEFINED)),
    ("intr.trap intr.ubsantrap", Row(asserts=lambda op: 0, effects=ABORTS)),
    ("intr.debugtrap", Row(effects=ABORTS)),
    ("landingpad blocktag", ANY_EFFECT),
    ("invoke indirectbr", UNKNOWN),
    ("inline_asm", Row(role=Role.INDIRECT, effects=_inline_assembly)),
    ("call_intrinsic resume va_arg", Row(role=Role.INDIRECT)),
    # Symbols
    ("func", FUNCTION),
    ("return", RETURN),
    ("call", CALL),
    ("mlir.global", Row(runs=Runs.NEVER, role=Role.GLOBAL, effects=())),
    ("mlir.addressof", replace(_REFERENCE, symbol="global_name")),
    ("blockaddress dso_local_equivalent mlir.global_ctors mlir.global_dtors mlir.ifunc", _REFERENCE),
    ("comdat_selector linker_options module_flags named_metadata", PURE),
    ("comdat mlir.alias", UNKNOWN),
)
