// RUN: dfx opt --refine-usage %s
// Must stay: the host reads from a staging buffer and the dispatch writes a transient one, so the
// copy between them remains.

util.func public @readback(%len: index) -> i32 {
  %c0 = arith.constant 0 : index
  %device = stream.async.dispatch @lib::@count() : () -> !stream.resource<*>{%len}
  %host = stream.async.transfer %device : !stream.resource<*>{%len} -> !stream.resource<staging>{%len}
  %n = stream.async.load %host[%c0] : !stream.resource<staging>{%len} -> i32
  util.return %n : i32
}

// CHECK-NOT: !stream.resource<*>
// CHECK: stream.async.dispatch {{.*}} -> !stream.resource<transient>
// CHECK-NOT: !stream.resource<*>
// CHECK: stream.async.{{clone|transfer|slice|copy}}
// CHECK-NOT: !stream.resource<*>
// CHECK: stream.async.load {{.*}} : !stream.resource<staging>
// CHECK-NOT: !stream.resource<*>
