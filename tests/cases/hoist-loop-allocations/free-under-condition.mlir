// RUN: dfx opt --hoist-loop-allocations %s
// Must stay: some iterations do not free the buffer.

func.func @free_under_condition(%n: index, %flag: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %buf = memref.alloc() : memref<8xf32>
    scf.if %flag {
      memref.dealloc %buf : memref<8xf32>
    }
  }
  return
}

// CHECK-NOT: memref.alloc(
// CHECK: scf.for
// CHECK: memref.alloc(
