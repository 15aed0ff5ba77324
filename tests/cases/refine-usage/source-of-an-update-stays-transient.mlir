// RUN: dfx opt --refine-usage %s
// Copying a buffer into an external one does not make it external, also when it was written in place first.
util.func public @main(%out: !stream.resource<external>, %n: index, %bits: i32) -> !stream.resource<external> {
  %scratch = stream.async.alloca : !stream.resource<*>{%n}
  %filled = stream.async.fill %bits, %scratch[%n to %n for %n] : i32 -> %scratch as !stream.resource<*>{%n}
  %done = stream.async.update %filled, %out[%n to %n] : !stream.resource<*>{%n} -> %out as !stream.resource<external>{%n}
  util.return %done : !stream.resource<external>
}

// CHECK: stream.async.alloca : !stream.resource<transient>
