"""Generated programs that are rich in loops with scratch buffers, some of which must not be shared."""

from typing import ClassVar

from tests.oracles.buffer_programs import Generator
from tests.oracles.buffer_statements import BASE

DYNAMIC, TILE = "memref<?xf32>", "memref<?x?xf32>"
CALLEES = f"""func.func private @peek(%m: {BASE}) -> f32 {{
  %c0 = arith.constant 0 : index
  %v = memref.load %m[%c0] : {BASE}
  return %v : f32
}}
func.func private @release_if(%c: i1, %m: {BASE}) {{
  scf.if %c {{ memref.dealloc %m : {BASE} }}
  return
}}"""


class ScratchGenerator(Generator):
    WEIGHTS: ClassVar = {
        "integer": 2, "floating": 2, "selection": 1, "row": 2, "load": 3, "store": 3, "fill": 1, "copy": 1, "call": 1,
        "stored_row": 0.3, "reloaded_row": 0.3, "assertion": 0.2, "unknown_call": 0.3, "sized": 3, "lent": 1,
        "freed_twice_over": 0.4, "checked_size": 0.5, "on_the_stack": 0.7, "tile": 1,
    }  # fmt: skip
    NESTING_WEIGHTS: ClassVar = {
        "for_loop": 5, "while_loop": 1.5, "affine_loop": 1.5, "sized_loop": 3, "conditional": 2, "blocks": 0.7,
        "parallel_loop": 1, "alloca_scope": 0.3, "derivative": 0.5, "scratch": 4, "sized_condition": 1.5,
    }  # fmt: skip

    def program(self, statements=5):
        self.definitions.append(CALLEES)
        return super().program(statements)

    def arguments(self):
        arguments = super().arguments()
        arguments[3] = self.random.choice([-2, -1, 0, 1, 2, 3])
        return arguments

    def size(self):
        """The function's own index, which may be negative."""
        return next(name for name, type in self.scope if type == "index")

    def sized(self, size=None):
        size = size or self.random.choice([self.below, lambda _: self.nonnegative()])(4)
        buffer = self.temporary(f"memref.alloc({size}) : {DYNAMIC}")
        self.fill(buffer, DYNAMIC)
        length = self.temporary(f"memref.dim {buffer}, {self.number(0)} : {DYNAMIC}")
        seen = self.temporary(f"arith.index_cast {length} : index to i8")
        self.emit(f"memref.store {self.temporary(f'arith.sitofp {seen} : i8 to f32')}, {self.element()}")
        self.emit(f"memref.dealloc {buffer} : {DYNAMIC}")

    def on_the_stack(self):
        with self.nested():
            self.fill(self.allocation("alloca"), BASE)

    def tile(self):
        """Both sizes change in the loop. The last element is written and read back."""
        rows, columns = (self.temporary(f"arith.addi {self.below(3)}, {self.number(1)} : index") for _ in range(2))
        last = ", ".join(self.temporary(f"arith.subi {size}, {self.number(1)} : index") for size in (rows, columns))
        buffer = self.temporary(f"memref.alloc({rows}, {columns}) : {TILE}")
        self.emit(f"memref.store {self.pick('f32')}, {buffer}[{last}] : {TILE}")
        self.emit(f"memref.store {self.temporary(f'memref.load {buffer}[{last}] : {TILE}')}, {self.element()}")
        self.emit(f"memref.dealloc {buffer} : {TILE}")

    def nonnegative(self):
        return self.let("index", f"arith.maxsi {self.size()}, {self.number(0)} : index")

    def sized_body(self):
        self.sized(self.size())
        self.statements(1)

    def sized_loop(self):
        """The size is valid whenever the body runs."""
        name, zero, one = self.name(), self.number(0), self.number(1)
        if self.chance(0.6):
            self.counted_loop(
                f"scf.for {name} = {zero} to {self.size()} step {one}",
                (name, "index"),
                "scf.yield",
                body=self.sized_body,
            )
        elif self.depth == 0:
            head = f"affine.for {name} = 0 to min affine_map<()[s0] -> (s0, 2)>()[{self.size()}]"
            self.counted_loop(head, (name, "index"), "affine.yield", body=self.sized_body)

    def sized_condition(self):
        """The size is valid on one side of a condition, which is computed inside or outside a loop."""
        inverted, is_invariant = self.chance(0.5), self.chance(0.7)

        def condition():
            return self.temporary(f"arith.cmpi {'slt' if inverted else 'sge'}, {self.size()}, {self.number(0)} : index")

        def body():
            self.emit(f"scf.if {early or condition()} {{{' } else {' * inverted}")
            self.region((), "scf.yield", body=self.sized_body)
            self.emit("}")

        early = condition() if is_invariant else None
        self.random.choice([self.for_loop, self.affine_loop, self.while_loop])(body)

    def checked_size(self):
        self.emit(f"func.call @observe({self.pick('f32')}) : (f32) -> ()")
        valid = self.temporary(f"arith.cmpi sge, {self.size()}, {self.number(0)} : index")
        self.emit(f'cf.assert {valid}, "size"')
        self.sized(self.size())

    def lent(self):
        with self.nested():
            buffer = self.allocation("alloc")
            self.emit(
                f"memref.store {self.temporary(f'func.call @peek({buffer}) : ({BASE}) -> f32')}, {self.element()}"
            )
            self.emit(f"memref.dealloc {buffer} : {BASE}")

    def freed_twice_over(self):
        """A callee frees it on some runs, and a plain free on the others."""
        with self.nested():
            buffer, condition = self.allocation("alloc"), self.condition()
            self.emit(f"func.call @release_if({condition}, {buffer}) : (i1, {BASE}) -> ()")
            self.emit(f"scf.if {condition} {{ }} else {{ memref.dealloc {buffer} : {BASE} }}")
