// RUN: dfx opt --refine-usage %s
// Must change: only the returned buffer is external; the one passed between the two dispatches is
// transient.

util.func public @two_stages(%user: !stream.resource<external>, %len: index) -> !stream.resource<*> {
  %c0 = arith.constant 0 : index
  %mid = stream.async.dispatch @lib::@blur(%user[%c0 to %len for %len]) : (!stream.resource<external>{%len}) -> !stream.resource<*>{%len}
  %out = stream.async.dispatch @lib::@edges(%mid[%c0 to %len for %len]) : (!stream.resource<*>{%len}) -> !stream.resource<*>{%len}
  util.return %out : !stream.resource<*>
}

// CHECK-NOT: !stream.resource<*>
// CHECK: @lib::@blur{{.*}} -> !stream.resource<transient>
// CHECK-NOT: !stream.resource<*>
// CHECK: @lib::@edges{{.*}} -> !stream.resource<external>
// CHECK-NOT: !stream.resource<*>
