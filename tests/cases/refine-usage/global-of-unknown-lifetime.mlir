// RUN: dfx opt --refine-usage %s
// Must change: the global has no declared lifetime, so it takes one together with its load and store.

util.global private mutable @state : !stream.resource<*>
util.func public @step(%len: index) {
  %c0 = arith.constant 0 : index
  %old = util.global.load @state : !stream.resource<*>
  %new = stream.async.dispatch @lib::@advance(%old[%c0 to %len for %len]) : (!stream.resource<*>{%len}) -> !stream.resource<*>{%len}
  util.global.store %new, @state : !stream.resource<*>
  util.return
}

// CHECK: @state : !stream.resource<variable>
// CHECK-NOT: !stream.resource<*>
