"""Synthetic programs of any size. In most, being external has to travel back through all n links of a chain."""

from __future__ import annotations

from collections.abc import Callable, Iterable

ANY = "!stream.resource<*>"
SIZED = ANY + "{%size}"
EXTERNAL = "!stream.resource<external>{%size}"
VARIABLE = "!stream.resource<variable>"
CONSTANTS = "%c0 = arith.constant 0 : index\n%c1 = arith.constant 1 : index\n%size = arith.constant 64 : index"
CELL = "memref<4xf32>"


def splat(name: str) -> str:
    return f"{name} = stream.async.splat %fill : i32 -> {SIZED}"


def dispatch(name: str, operand: str, *, in_place: bool = False) -> str:
    result = operand + "{%size}" if in_place else SIZED
    return f"{name} = stream.async.dispatch @kernels::@run({operand}[%c0 to %size for %size]) : ({SIZED}) -> {result}"


def kept_dispatch(name: str, operand: str) -> str:
    """With a user, so that IREE does not erase it as dead."""
    return f"{dispatch(name, operand)}\n{name}_kept = util.optimization_barrier {name} : {ANY}"


def loop(name: str, start: str) -> str:
    return f"{name} = scf.for {name}_i = %c0 to %trips step %c1 iter_args({name}_arg = {start}) -> ({ANY}) {{"


def main(body: Iterable[str], last: str) -> list[str]:
    return [
        "util.func public @main(%flag: i1, %trips: index, %fill: i32) -> !hal.buffer_view {",
        CONSTANTS,
        splat("%v0"),
        *body,
        f"%out = stream.async.cast {last} : {SIZED} -> {EXTERNAL}",
        f"%view = stream.tensor.export %out : tensor<16xi32> in {EXTERNAL} -> !hal.buffer_view",
        "util.return %view : !hal.buffer_view\n}",
    ]


def chain(link: Callable[[str, str], str]) -> Callable[[int], list[str]]:
    return lambda n: main((link(f"%v{i + 1}", f"%v{i}") for i in range(n)), f"%v{n}")


def nest(n: int) -> list[str]:
    opening = [loop(f"%v{i}", f"%v{i - 1}_arg" if i > 1 else "%v0") for i in range(1, n + 1)]
    closing = [f"scf.yield %v{i} : {ANY}\n}}" for i in range(n + 1, 1, -1)]
    return main([*opening, dispatch(f"%v{n + 1}", f"%v{n}_arg", in_place=True), *closing], "%v1")


def cfg(n: int) -> list[str]:
    body = [f"cf.br ^b1(%v0 : {ANY})"]
    for i in range(1, n + 1):
        onward = f"^b{i + 1}(%v{i} : {ANY})" if i < n else "^exit\n^exit:"
        body += [f"^b{i}(%a{i}: {ANY}):", dispatch(f"%v{i}", f"%a{i}", in_place=True)]
        body.append(f"cf.cond_br %flag, ^b{i}(%v{i} : {ANY}), {onward}")
    return main(body, f"%v{n}")


def calls(n: int) -> list[str]:
    bodies = [f"%y = util.call @f{i}(%x) : ({ANY}) -> {ANY}" for i in range(1, n)]
    bodies.append(f"{CONSTANTS}\n{dispatch('%y', '%x', in_place=True)}")
    functions = [
        f"util.func private @f{i}(%x: {ANY}) -> {ANY} {{\n{body}\nutil.return %y : {ANY}\n}}"
        for i, body in enumerate(bodies)
    ]
    return functions + main([f"%v1 = util.call @f0(%v0) : ({ANY}) -> {ANY}"], "%v1")


def through_globals(n: int) -> list[str]:
    def link(new: str, old: str) -> str:
        return (
            f"{new}_stored = stream.async.cast {old} : {SIZED} -> {VARIABLE}{{%size}}\n"
            f"util.global.store {new}_stored, @{new[1:]} : {VARIABLE}\n"
            f"{new}_loaded = util.global.load @{new[1:]} : {VARIABLE}\n"
            f"{new} = stream.async.clone {new}_loaded : {VARIABLE}{{%size}} -> {SIZED}"
        )

    return [f"util.global private mutable @v{i + 1} : {VARIABLE}" for i in range(n)] + chain(link)(n)


def scratch(n: int) -> list[str]:
    body = f"%b = memref.alloc() : {CELL}\nmemref.copy %out, %b : {CELL} to {CELL}\nmemref.dealloc %b : {CELL}"
    loops = [f"scf.for %i = %c0 to %trips step %c1 {{\n{body}\n}}"] * n
    return [f"func.func @main(%trips: index, %out: {CELL}) {{", CONSTANTS, *loops, "return\n}"]


def region(n: int) -> list[str]:
    """n stores that must stay, between n loads of another buffer that can leave."""
    activity = "activity = [#enzyme.activity<enzyme_dup>], ret_activity = [#enzyme.activity<enzyme_dupnoneed>]"
    return [
        f"func.func @main(%x: f32, %dx: f32, %table: {CELL}) -> f32 {{\n{CONSTANTS}",
        *(f"%b{i} = memref.alloc() : {CELL}" for i in range(n)),
        "%d = enzyme.fwddiff_region(%x, %dx) {\n^bb0(%v0: f32):",
        *(
            f"memref.store %v{i}, %b{i}[%c0] : {CELL}\n%t{i} = memref.load %table[%c0] : {CELL}\n"
            f"%v{i + 1} = arith.mulf %v{i}, %t{i} : f32"
            for i in range(n)
        ),
        f"enzyme.yield %v{n} : f32\n}} <{{{activity}}}> : (f32, f32) -> f32\nreturn %d : f32\n}}",
    ]


def wrappers(n: int) -> list[str]:
    tensor = "tensor<4xf32>"
    return [
        *(
            f"func.func private @k{i}(%u: {tensor}, %idle: {tensor}) -> ({tensor}, {tensor}) {{\n"
            f"%s = stablehlo.add %u, %u : {tensor}\nreturn %s, %idle : {tensor}, {tensor}\n}}"
            for i in range(n)
        ),
        f"func.func @main(%a: {CELL}, %b: {CELL}) {{",
        *(f"enzymexla.xla_wrapper @k{i} (%a, %b) : ({CELL}, {CELL}) -> ()" for i in range(n)),
        "return\n}",
    ]


STREAM_SHAPES = {
    "flat": chain(lambda new, _: f"{splat(new + '_in')}\n{kept_dispatch(new, new + '_in')}"),
    "fanout": chain(lambda new, _: kept_dispatch(new, "%v0")),
    "tied": chain(lambda new, old: dispatch(new, old, in_place=True)),
    "selects": chain(lambda new, old: f"{splat(new + '_else')}\n{new} = arith.select %flag, {old}, {new}_else : {ANY}"),
    "clones": chain(lambda new, old: f"{new} = stream.async.clone {old} : {SIZED} -> {SIZED}"),
    "loops": chain(
        lambda new, old: (
            f"{loop(new, old)}\n{dispatch('%next', new + '_arg', in_place=True)}\nscf.yield %next : {ANY}\n}}"
        )
    ),
    "calls": calls,
    "cfg": cfg,
    "globals": through_globals,
    "nest": nest,
}
MEMORY_SHAPES = {"scratch": scratch, "region": region, "wrappers": wrappers}
FLAGS = {"scratch": "--hoist-loop-allocations", "region": "--hoist-enzyme-regions", "wrappers": "--simplify-wrappers"}
EXECUTABLE = """stream.executable private @kernels {
  stream.executable.export public @run
  builtin.module { func.func @run(%input: !stream.binding, %output: !stream.binding) { return } }
}"""


def generate(shape: str, n: int) -> str:
    return "\n".join([EXECUTABLE, *STREAM_SHAPES[shape](n)] if shape in STREAM_SHAPES else MEMORY_SHAPES[shape](n))
