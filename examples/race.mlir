util.func private @f(%in: !stream.resource<transient>, %out: !stream.resource<transient>) -> !stream.timepoint {
  %c0 = arith.constant 0 : index
  %c64 = arith.constant 64 : index
  %zero = arith.constant 0 : i32
  %read = stream.cmd.execute with(%in as %i: !stream.resource<transient>{%c64}, %out as %o: !stream.resource<transient>{%c64}) {
    stream.cmd.copy %i[%c0], %o[%c0], %c64 : !stream.resource<transient>{%c64} -> !stream.resource<transient>{%c64}
  } => !stream.timepoint
  %cleared = stream.cmd.execute with(%in as %i: !stream.resource<transient>{%c64}) {
    stream.cmd.fill %zero, %i[%c0 for %c64] : i32 -> !stream.resource<transient>{%c64}
  } => !stream.timepoint
  %both = stream.timepoint.join max(%read, %cleared) => !stream.timepoint
  util.return %both : !stream.timepoint
}
