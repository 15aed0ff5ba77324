// RUN: dfx opt --refine-usage %s
// The write goes to a copy, also where the types say constant throughout.
util.global private @table : !stream.resource<constant>
util.func private @patch(%n: index, %bits: i32) -> !stream.resource<constant> {
  %table = util.global.load @table : !stream.resource<constant>
  %end = scf.for %i = %n to %n step %n iter_args(%x = %table) -> !stream.resource<constant> {
    %once = stream.async.fill %bits, %x[%n to %n for %n] : i32 -> %x as !stream.resource<constant>{%n}
    %twice = stream.async.fill %bits, %once[%n to %n for %n] : i32 -> %once as !stream.resource<constant>{%n}
    scf.yield %twice : !stream.resource<constant>
  }
  util.return %end : !stream.resource<constant>
}

// CHECK: scf.for
// CHECK: %[[COPY:.*]] = stream.async.transfer {{.*}} -> !stream.resource<variable>
// CHECK-NEXT: stream.async.fill {{.*}} %[[COPY]] as !stream.resource<variable>
// CHECK-NEXT: stream.async.fill {{.*}} as !stream.resource<variable>
// CHECK: stream.async.transfer {{.*}} -> !stream.resource<constant>
// CHECK-NEXT: scf.yield
