// RUN: dfx opt --refine-usage %s
// A cast's source can be another cast that the text lists later.
util.func public @main(%n: index, %bits: i32) -> !stream.resource<*> {
  %splat = stream.async.splat %bits : i32 -> !stream.resource<*>{%n}
  cf.br ^first
^second:
  %b = stream.async.cast %a : !stream.resource<*>{%n} -> !stream.resource<*>{%n}
  cf.br ^third
^third:
  %c = stream.async.cast %b : !stream.resource<*>{%n} -> !stream.resource<*>{%n}
  util.return %c : !stream.resource<*>
^first:
  %a = stream.async.cast %splat : !stream.resource<*>{%n} -> !stream.resource<*>{%n}
  cf.br ^second
}

// CHECK: %[[SPLAT:.*]] = stream.async.splat
// CHECK-NOT: stream.async.cast
// CHECK: util.return %[[SPLAT]] : !stream.resource<external>
// CHECK-NOT: stream.async.cast
