// RUN: dfx opt --refine-usage %s
// Outside callers pass and get external buffers, whatever a caller inside has. The constant is copied.
util.global private @table : !stream.resource<constant>
util.func public @identity(%x: !stream.resource<*>) -> !stream.resource<*> {
  util.return %x : !stream.resource<*>
}
util.func public @inside(%n: index) -> !stream.resource<*> {
  %table = util.global.load @table : !stream.resource<constant>
  %any = stream.async.cast %table : !stream.resource<constant>{%n} -> !stream.resource<*>{%n}
  %same = util.call @identity(%any) : (!stream.resource<*>) -> !stream.resource<*>
  util.return %same : !stream.resource<*>
}

// CHECK: @table : !stream.resource<constant>
// CHECK: @identity(%{{.*}}: !stream.resource<external>) -> !stream.resource<external>
// CHECK: @inside({{.*}}) -> !stream.resource<external>
// CHECK: stream.async.transfer {{.*}} : !stream.resource<constant>{{.*}} -> !stream.resource<external>
