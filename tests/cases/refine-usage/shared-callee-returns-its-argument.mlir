// RUN: dfx opt --refine-usage %s
// One caller's constant must not make another caller's result constant.
util.global private @table : !stream.resource<constant>
util.func private @identity(%x: !stream.resource<*>) -> !stream.resource<*> {
  util.return %x : !stream.resource<*>
}
util.func private @of_table(%n: index) {
  %table = util.global.load @table : !stream.resource<constant>
  %any = stream.async.clone %table : !stream.resource<constant>{%n} -> !stream.resource<*>{%n}
  %same = util.call @identity(%any) : (!stream.resource<*>) -> !stream.resource<*>
  util.return
}
util.func public @of_splat(%n: index, %bits: i32) -> !stream.resource<*> {
  %splat = stream.async.splat %bits : i32 -> !stream.resource<*>{%n}
  %same = util.call @identity(%splat) : (!stream.resource<*>) -> !stream.resource<*>
  util.return %same : !stream.resource<*>
}

// CHECK: @table : !stream.resource<constant>
// CHECK: @of_splat({{.*}}) -> !stream.resource<external>
