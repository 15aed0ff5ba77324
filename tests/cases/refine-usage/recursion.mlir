// RUN: dfx opt --refine-usage %s
// Must change: a buffer updated in place through two functions that call each other is returned, so
// it is external throughout.

util.func private @ping(%buf: !stream.resource<*>, %len: index, %depth: index) -> !stream.resource<*> {
  %c0 = arith.constant 0 : index
  %done = arith.cmpi eq, %depth, %c0 : index
  %r = scf.if %done -> !stream.resource<*> {
    scf.yield %buf : !stream.resource<*>
  } else {
    %deeper = util.call @pong(%buf, %len, %depth) : (!stream.resource<*>, index, index) -> !stream.resource<*>
    scf.yield %deeper : !stream.resource<*>
  }
  util.return %r : !stream.resource<*>
}
util.func private @pong(%buf: !stream.resource<*>, %len: index, %depth: index) -> !stream.resource<*> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %less = arith.subi %depth, %c1 : index
  %next = stream.async.dispatch @lib::@step(%buf[%c0 to %len for %len]) : (!stream.resource<*>{%len}) -> %buf{%len}
  %r = util.call @ping(%next, %len, %less) : (!stream.resource<*>, index, index) -> !stream.resource<*>
  util.return %r : !stream.resource<*>
}
util.func public @start(%len: index, %depth: index, %bits: i32) -> !stream.resource<*> {
  %seed = stream.async.splat %bits : i32 -> !stream.resource<*>{%len}
  %r = util.call @ping(%seed, %len, %depth) : (!stream.resource<*>, index, index) -> !stream.resource<*>
  util.return %r : !stream.resource<*>
}

// CHECK-NOT: !stream.resource<*>
// CHECK: private @ping(%{{[^:]+}}: !stream.resource<external>,{{.*}} -> !stream.resource<external>
// CHECK-NOT: !stream.resource<*>
// CHECK: stream.async.splat {{.*}} -> !stream.resource<external>
// CHECK-NOT: !stream.resource<*>
