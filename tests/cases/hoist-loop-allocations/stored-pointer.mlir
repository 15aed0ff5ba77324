// RUN: dfx opt --hoist-loop-allocations %s
// Must stay: the buffer is stored to memory.

func.func @stored_pointer(%n: index, %cell: memref<memref<8xf32>>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %buf = memref.alloc() : memref<8xf32>
    memref.store %buf, %cell[] : memref<memref<8xf32>>
    memref.dealloc %buf : memref<8xf32>
  }
  return
}

// CHECK-NOT: memref.alloc(
// CHECK: scf.for
// CHECK: memref.alloc(
