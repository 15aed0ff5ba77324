// RUN: dfx opt --refine-usage %s
// Must stay: every iteration overwrites part of a fresh copy of %base. Without the copy it would
// see what earlier iterations wrote.

util.func public @clone_in_loop(%len: index, %bits: i32, %mark: i32) -> !stream.resource<*> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %total = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %base = stream.async.dispatch @lib::@ramp() : () -> !stream.resource<*>{%len}
  %end = scf.for %at = %c0 to %len step %c4 iter_args(%acc = %total) -> !stream.resource<*> {
    %stop = arith.addi %at, %c4 : index
    %copy = stream.async.clone %base : !stream.resource<*>{%len} -> !stream.resource<*>{%len}
    %marked = stream.async.fill %mark, %copy[%at to %stop for %c4] : i32 -> %copy as !stream.resource<*>{%len}
    %sum = stream.async.dispatch @lib::@add(%acc[%c0 to %len for %len], %marked[%c0 to %len for %len]) : (!stream.resource<*>{%len}, !stream.resource<*>{%len}) -> %acc{%len}
    scf.yield %sum : !stream.resource<*>
  }
  util.return %end : !stream.resource<*>
}

// CHECK-NOT: !stream.resource<*>
// CHECK: scf.for
// CHECK-NOT: !stream.resource<*>
// CHECK: stream.async.{{clone|transfer|slice|copy}}
// CHECK-NOT: !stream.resource<*>
// CHECK: stream.async.fill
// CHECK-NOT: !stream.resource<*>
// CHECK: util.return {{.*}} : !stream.resource<external>
// CHECK-NOT: !stream.resource<*>
