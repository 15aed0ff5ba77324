// RUN: dfx opt --hoist-loop-allocations %s
// Must stay: the callee stores the buffer.

func.func private @keep(%m: memref<8xf32>, %cell: memref<memref<8xf32>>) {
  memref.store %m, %cell[] : memref<memref<8xf32>>
  return
}
func.func @callee_keeps(%n: index, %cell: memref<memref<8xf32>>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %buf = memref.alloc() : memref<8xf32>
    func.call @keep(%buf, %cell) : (memref<8xf32>, memref<memref<8xf32>>) -> ()
    memref.dealloc %buf : memref<8xf32>
  }
  return
}

// CHECK-NOT: memref.alloc(
// CHECK: scf.for
// CHECK: memref.alloc(
