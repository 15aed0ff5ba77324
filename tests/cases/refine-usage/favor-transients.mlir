// RUN: dfx opt --refine-usage=favor-transients %s
// Being external stops at the transfer.
util.func public @main(%n: index, %bits: i32) -> !stream.resource<external> {
  %splat = stream.async.splat %bits : i32 -> !stream.resource<*>{%n}
  %out = stream.async.transfer %splat : !stream.resource<*>{%n} -> !stream.resource<external>{%n}
  util.return %out : !stream.resource<external>
}

// CHECK: stream.async.splat {{.*}} -> !stream.resource<transient>
