// RUN: dfx opt --refine-usage %s
// Must change: the buffer starts from literal data but is then written, so the fill must not target
// constant storage.

util.func public @patched(%mark: i32) -> !stream.resource<*> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c12 = arith.constant 12 : index
  %data = stream.async.constant : !stream.resource<*>{%c12} = dense<[2, 4, 6]> : tensor<3xi32>
  %marked = stream.async.fill %mark, %data[%c0 to %c4 for %c4] : i32 -> %data as !stream.resource<*>{%c12}
  %out = stream.async.dispatch @lib::@total(%marked[%c0 to %c12 for %c12]) : (!stream.resource<*>{%c12}) -> !stream.resource<*>{%c4}
  util.return %out : !stream.resource<*>
}

// CHECK-NOT: !stream.resource<*>
// CHECK: stream.async.fill {{.*}} as !stream.resource<{{transient|variable|external}}>
// CHECK-NOT: !stream.resource<*>
// CHECK: util.return {{.*}} : !stream.resource<external>
// CHECK-NOT: !stream.resource<*>
