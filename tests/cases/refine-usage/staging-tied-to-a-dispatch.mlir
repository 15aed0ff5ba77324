// RUN: dfx opt --refine-usage %s
// The awaited buffer is staging, so the dispatch gets a copy, made after the wait.
util.func private @upload(%host: !stream.resource<staging>, %n: index, %t: !stream.timepoint) {
  %ready = "stream.timepoint.await"(%host, %n, %t) <{operandSegmentSizes = array<i32: 1, 1, 1>}> : (!stream.resource<staging>, index, !stream.timepoint) -> !stream.resource<*>
  stream.async.dispatch @e::@k(%ready[%n to %n for %n]) : (!stream.resource<*>{%n}) -> ()
  util.return
}

// CHECK: stream.timepoint.await
// CHECK: %[[COPY:.*]] = stream.async.transfer {{.*}} !stream.resource<staging>{{.*}} -> !stream.resource<transient>
// CHECK-NEXT: stream.async.dispatch @e::@k(%[[COPY]]
