// RUN: dfx opt --refine-usage %s
// The region's result is tied to what it captures, so the copy is made before the region.
util.func private @patch(%table: !stream.resource<constant>, %n: index, %bits: i32) {
  %patched, %done = stream.async.execute with(%table as %x: !stream.resource<constant>{%n}) -> %table{%n} {
    %y = stream.async.fill %bits, %x[%n to %n for %n] : i32 -> %x as !stream.resource<constant>{%n}
    stream.yield %y : !stream.resource<constant>{%n}
  } => !stream.timepoint
  util.return
}

// CHECK: %[[COPY:.*]] = stream.async.transfer {{.*}} -> !stream.resource<transient>
// CHECK-NEXT: stream.async.execute with(%[[COPY]] as %{{.*}}: !stream.resource<transient>{{.*}}) -> %[[COPY]]{
// CHECK-NEXT: stream.async.fill {{.*}} as !stream.resource<transient>
// CHECK-NEXT: stream.yield
