// RUN: dfx opt --refine-usage %s
// Must change: state that is loaded, updated in place and stored back is variable, and the global
// keeps its type.

util.global private mutable @state : !stream.resource<variable>
util.func public @advance(%len: index) {
  %c0 = arith.constant 0 : index
  %old = util.global.load @state : !stream.resource<variable>
  %any = stream.async.transfer %old : !stream.resource<variable>{%len} -> !stream.resource<*>{%len}
  %new = stream.async.dispatch @lib::@step(%any[%c0 to %len for %len]) : (!stream.resource<*>{%len}) -> %any{%len}
  %back = stream.async.transfer %new : !stream.resource<*>{%len} -> !stream.resource<variable>{%len}
  util.global.store %back, @state : !stream.resource<variable>
  util.return
}

// CHECK-NOT: !stream.resource<*>
// CHECK: mutable @state : !stream.resource<variable>
// CHECK-NOT: !stream.resource<*>
// CHECK: stream.async.dispatch {{.*}} : (!stream.resource<variable>
// CHECK-NOT: !stream.resource<*>
// CHECK: util.global.store {{.*}} : !stream.resource<variable>
// CHECK-NOT: !stream.resource<*>
