"""Generated programs of XLA wrappers whose inputs repeat, overlap and go unused."""

from tests.oracles.buffer_statements import BASE, ROW, Writer, declared

TENSOR, SCALAR = "tensor<4xf32>", "tensor<f32>"


class WrapperGenerator(Writer):
    def program(self):
        kernels = [self.kernel() for _ in range(self.random.randint(1, 2))]
        self.emit(f"func.func @main(%a: {BASE}, %b: {BASE}, %x: f32, %y: f32) {{")
        self.emit(f"%own = memref.alloca() : {BASE}\nmemref.copy %a, %own : {BASE} to {BASE}")
        rows = [self.row() for _ in range(self.random.randint(1, 4))]
        for _ in range(self.random.randint(1, 3)):
            name, buffers, scalars = self.random.choice(kernels)
            inputs = self.random.choices(rows, k=buffers) + self.random.choices(["%x", "%y"], k=scalars)
            types = ", ".join([ROW] * buffers + ["f32"] * scalars)
            self.emit(
                f"enzymexla.xla_wrapper {name} ({', '.join(inputs)}) <num_specialized = {scalars}> : ({types}) -> ()"
            )
        if self.chance(0.2):
            self.plain_call(*kernels[0])
        self.emit(f"func.call @show(%own) : ({BASE}) -> ()\nreturn\n}}\nfunc.func private @show({BASE})")
        return "\n".join(self.lines)

    def arguments(self):
        first, second = ([self.random.randint(-40, 40) / 4 for _ in range(16)] for _ in range(2))
        return [first, self.random.choice([first, second]), 0.5, -1.25]

    def row(self):
        offset, stride = self.random.choice([(0, 1), (0, 1), (2, 1), (4, 1), (0, 2), (3, -1)])
        base, type = (
            self.random.choice(["%a", "%a", "%b", "%own"]),
            f"memref<4xf32, strided<[{stride}], offset: {offset}>>",
        )
        layout = f"offset: [{offset}], sizes: [4], strides: [{stride}]"
        view = self.temporary(f"memref.reinterpret_cast {base} to {layout} : {BASE} to {type}")
        return self.temporary(f"memref.cast {view} : {type} to {ROW}")

    def kernel(self):
        name, buffers = self.name("@kernel"), self.fresh([TENSOR] * self.random.randint(1, 4))
        scalars = self.fresh([SCALAR] * self.random.choice([0, 0, 1, 2, 3]))
        slots, types = [slot for slot, _ in buffers], ", ".join([TENSOR] * len(buffers))
        self.emit(f"func.func {'private ' * self.chance(0.7)}{name}({declared(buffers + scalars)}) -> ({types}) {{")
        a, b = self.random.choices(slots, k=2)
        total = self.temporary(f"stablehlo.add {a}, {b} : {TENSOR}")
        for scalar, _ in scalars:
            if self.chance(0.7):
                wide = self.temporary(f"stablehlo.broadcast_in_dim {scalar}, dims = [] : ({SCALAR}) -> {TENSOR}")
                total = self.temporary(f"stablehlo.subtract {wide}, {total} : {TENSOR}")
        product = self.temporary(f"stablehlo.multiply {total}, {a} : {TENSOR}")
        if self.chance(0.3):
            self.emit(f"stablehlo.custom_call @tick({total}) {{has_side_effect = true}} : ({TENSOR}) -> ()")

        def returned():
            choices = ([slot, slot, total, total, product, self.random.choice(slots)] for slot in slots)
            return f"return {', '.join(map(self.random.choice, choices))} : {types}"

        first = returned()
        if self.chance(0.25):
            self.emit(f"cf.cond_br {self.number(self.random.randrange(2))}, ^one, ^other\n^one:\n{first}\n^other:")
            first = first if self.chance(0.5) else returned()
        self.emit(f"{first}\n}}")
        return name, len(buffers), len(scalars)

    def number(self, bit):
        return self.temporary(f"arith.constant {bit} : i1")

    def plain_call(self, name, buffers, scalars):
        types = [TENSOR] * buffers + [SCALAR] * scalars
        inputs = [self.temporary(f"stablehlo.constant dense<{n}.0> : {type}") for n, type in enumerate(types)]
        results = ", ".join(types[:buffers])
        self.emit(f"%r:{buffers} = func.call {name}({', '.join(inputs)}) : ({', '.join(types)}) -> ({results})")
        self.emit(f"stablehlo.custom_call @tick(%r#0) {{has_side_effect = true}} : ({TENSOR}) -> ()")
