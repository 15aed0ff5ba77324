util.func public @main(%end: index, %fill: i32) -> index {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %mask = arith.constant -16 : index
  %last = scf.for %i = %c0 to %end step %c1 iter_args(%offset = %c0) -> index {
    %next = arith.addi %offset, %c32 : index
    scf.yield %next : index
  }
  %start = arith.andi %last, %mask : index
  %limit = arith.andi %end, %mask : index
  %data = stream.async.splat %fill : i32 -> !stream.resource<*>{%c32}
  %flag = stream.async.dispatch @kernels::@check(%data[%c0 to %c32 for %c32]) : (!stream.resource<*>{%c32}) -> !stream.resource<*>{%c1}
  %host = stream.async.transfer %flag : !stream.resource<*>{%c1} -> !stream.resource<staging>{%c1}
  %done = stream.async.load %host[%c0] : !stream.resource<staging>{%c1} -> i1
  %result = arith.select %done, %start, %limit : index
  util.return %result : index
}
stream.executable private @kernels {
  stream.executable.export public @check
  builtin.module { func.func @check(%in: !stream.binding, %out: !stream.binding) { return } }
}
