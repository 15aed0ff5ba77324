"""Random programs of timepoints, and an interpreter that records which work each piece of work comes after."""

import random

TP, R = "!stream.timepoint", "!stream.resource<transient>"
SIZED = f"{R}{{%n}}"


class TimelineProgram:
    """`@main` takes three flags and two timepoints. Each piece of work has an `id`, and each read by the host too."""

    def __init__(self, seed):
        self.random, self.count, self.lines = random.Random(seed), 0, []
        self.lines.append(f"util.global private mutable @kept : {TP}")
        for name in ("callee", "main"):
            self.may_call = name == "main"
            arguments = f"%p0: i1, %p1: i1, %p2: i1, %a: {TP}, %b: {TP}"
            self.lines.append(f"util.func {'public' if self.may_call else 'private'} @{name}({arguments}) -> {TP} {{")
            self.lines += [f"%{each} = arith.constant {n} : index" for each, n in (("c0", 0), ("c1", 1), ("n", 3))]
            times, pairs = ["%a", "%b"], []
            self.work(times, pairs)
            self.block(times, pairs, 14 if self.may_call else 4, 0)
            self.lines.append(f"util.return {self.recent(times)} : {TP} }}")
        self.text = "\n".join(self.lines)

    def name(self):
        self.count += 1
        return f"%v{self.count}"

    def recent(self, items):
        return self.random.choice(items[-5:])

    def block(self, times, pairs, size, depth):
        """`pairs` has each resource with the timepoint at which it is ready."""
        kinds = [self.work] * 3 + [self.join] * 3 + [self.wait, self.wait, self.immediate, self.select, self.read]
        kinds += [self.through_global] + [self.call] * self.may_call
        for _ in range(size):
            if depth < 2 and self.random.random() < 0.2:
                self.random.choice([self.branch, self.branch, self.loop])(times, pairs, depth + 1)
            else:
                self.random.choice(kinds)(times, pairs)

    def awaited(self, pairs):
        resource, time = self.recent(pairs)
        if time:
            self.lines.append(f"{(ready := self.name())} = stream.timepoint.await {time} => {resource} : {SIZED}")
            pairs.append((ready, None))
        return ready if time else resource

    def wait(self, times, pairs):
        self.awaited(pairs)

    def work(self, times, pairs):
        inputs = [self.awaited(pairs) for _ in range(self.random.randint(0, 2) if pairs else 0)]
        waits = self.random.choice(["", f"await({self.recent(times)}) =>"])
        resource, time = self.name(), self.name()
        self.lines.append(
            f"{resource}, {time} = stream.test.timeline_op await_limit(1) {waits} with({', '.join(inputs)})"
            f" {{id = {self.count}}} : ({', '.join([SIZED] * len(inputs))}) -> {SIZED} => {TP}"
        )
        times.append(time)
        pairs.append((resource, time))

    def read(self, times, pairs):
        resource = self.awaited(pairs)
        self.lines.append(f"{self.name()} = util.cmp.eq {resource}, {resource} {{id = {self.count}}} : {R}")

    def define(self, times, text):
        self.lines.append(f"{(time := self.name())} = {text}")
        times.append(time)

    def join(self, times, pairs):
        self.define(times, f"stream.timepoint.join max({', '.join(self.recent(times) for _ in range(3))}) => {TP}")

    def immediate(self, times, pairs):
        self.define(times, f"stream.timepoint.immediate => {TP}")

    def select(self, times, pairs):
        self.define(
            times, f"arith.select %p{self.random.randrange(3)}, {self.recent(times)}, {self.recent(times)} : {TP}"
        )

    def through_global(self, times, pairs):
        self.define(times, f"util.global.load @kept : {TP}")
        self.lines.append(f"util.global.store {self.recent(times)}, @kept : {TP}")

    def call(self, times, pairs):
        passed = f"%p1, %p2, %p0, {self.recent(times)}, {self.recent(times)}"
        self.define(times, f"util.call @callee({passed}) : (i1, i1, i1, {TP}, {TP}) -> {TP}")

    def region(self, times, pairs, depth, *, is_ready):
        """It yields a resource and a timepoint, at which the resource is ready unless it `is_ready` already."""
        times, pairs = list(times), list(pairs)
        self.block(times, pairs, 3, depth)
        resource, time = self.recent(pairs)
        if is_ready or not time:
            time = self.recent(times)
        if is_ready or self.random.random() < 0.5:
            resource = self.awaited([pair for pair in pairs if pair[0] == resource])
        self.lines.append(f"scf.yield {resource}, {time} : {R}, {TP} }}")

    def branch(self, times, pairs, depth):
        resource, time, is_ready = self.name(), self.name(), self.random.random() < 0.5
        self.lines.append(f"{resource}, {time} = scf.if %p{self.random.randrange(3)} -> ({R}, {TP}) {{")
        self.region(times, pairs, depth, is_ready=is_ready)
        self.lines.append("else {")
        self.region(times, pairs, depth, is_ready=is_ready)
        times.append(time)
        pairs.append((resource, None if is_ready and self.random.random() < 0.5 else time))

    def loop(self, times, pairs, depth):
        resource, time, inner, inner_time = (self.name() for _ in range(4))
        first, first_time = self.recent(pairs)
        carried = f"{inner} = {first}, {inner_time} = {first_time or self.recent(times)}"
        trips = self.random.choice(["%c0", "%n", "%n"])
        head = f"scf.for {self.name()} = %c0 to {trips} step %c1 iter_args({carried})"
        self.lines.append(f"{resource}, {time} = {head} -> ({R}, {TP}) {{")
        self.region([*times, inner_time], [*pairs, (inner, inner_time)], depth, is_ready=False)
        times.append(time)
        pairs.append((resource, time))


class Run:
    """A timepoint is the set of work that is done by then. A resource is the set that its users are sure to follow.

    The host's own order counts for nothing, as IREE may move or erase an await. `on_define(value, frame)` sees each
    value.
    """

    def __init__(self, program, flags, on_define=lambda value, frame: None):
        self.program, self.on_define, self.kept, self.after = program, on_define, frozenset(), []
        """`after` has, for each piece of work and each read in turn, its id and the work that it comes after."""
        given = [*flags, frozenset("a"), frozenset("b")]
        self.result = self.block(program.function("@main").regions[0][0], given, {})

    def block(self, block, arguments, frame):
        self.define(block.arguments, arguments, frame)
        for op in block.ops[:-1]:
            self.define(op.results, self.step(op, [frame[each] for each in op.operands], frame), frame)
        return [frame[each] for each in block.ops[-1].operands]

    def define(self, values, results, frame):
        frame.update(zip(values, results, strict=True))
        for value in values:
            self.on_define(value, frame)

    def step(self, op, given, frame):
        done = frozenset().union(*(each for each in given if isinstance(each, frozenset)))
        match op.name.removeprefix("stream."):
            case "arith.constant":
                return [op.attribute("value")]
            case "timepoint.join" | "timepoint.immediate" | "timepoint.await":
                return [done]
            case "test.timeline_op":
                self.after.append((op.attribute("id"), done))
                return [*(frozenset() for _ in op.results[1:]), done | {len(self.after)}]
            case "util.cmp.eq":
                self.after.append((op.attribute("id"), done))
                return [True]
            case "arith.select":
                return [given[1 if given[0] else 2]]
            case "util.global.load":
                return [self.kept]
            case "util.global.store":
                self.kept = done
                return []
            case "util.call":
                return self.block(self.program.function("@callee").regions[0][0], given, {})
            case "scf.if":
                return self.block(op.regions[0 if given[0] else 1][0], [], frame)
        assert op.name == "scf.for", op
        carried = given[3:]
        for count in range(*given[:3]):
            carried = self.block(op.regions[0][0], [count, *carried], frame)
        return carried
