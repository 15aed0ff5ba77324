// RUN: dfx opt --refine-usage %s
// Must change: data that fills a constant global, and a read-only use of that global, are constant.
// The result computed from it is external.

util.global private @coeffs : !stream.resource<constant>
util.initializer {
  %c12 = arith.constant 12 : index
  %data = stream.async.constant : !stream.resource<*>{%c12} = dense<[3, 5, 8]> : tensor<3xi32>
  %pinned = stream.async.transfer %data : !stream.resource<*>{%c12} -> !stream.resource<constant>{%c12}
  util.global.store %pinned, @coeffs : !stream.resource<constant>
  util.return
}
util.func public @evaluate(%len: index) -> !stream.resource<*> {
  %c0 = arith.constant 0 : index
  %c12 = arith.constant 12 : index
  %k = util.global.load @coeffs : !stream.resource<constant>
  %any = stream.async.transfer %k : !stream.resource<constant>{%c12} -> !stream.resource<*>{%c12}
  %out = stream.async.dispatch @lib::@poly(%any[%c0 to %c12 for %c12]) : (!stream.resource<*>{%c12}) -> !stream.resource<*>{%len}
  util.return %out : !stream.resource<*>
}

// CHECK-NOT: !stream.resource<*>
// CHECK: @coeffs : !stream.resource<constant>
// CHECK-NOT: !stream.resource<*>
// CHECK: stream.async.constant : !stream.resource<constant>
// CHECK-NOT: !stream.resource<*>
// CHECK: stream.async.dispatch {{.*}} : (!stream.resource<constant>{{.*}} -> !stream.resource<external>
// CHECK-NOT: !stream.resource<*>
