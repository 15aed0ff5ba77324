// RUN: dfx opt --hoist-loop-allocations %s
// Must stay: the cast that is freed would stay behind in the loop.

func.func @free_of_a_view(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %buf = memref.alloc() : memref<8xf32>
    %any = memref.cast %buf : memref<8xf32> to memref<?xf32>
    memref.dealloc %any : memref<?xf32>
  }
  return
}

// CHECK-NOT: memref.alloc(
// CHECK: scf.for
// CHECK: memref.alloc(
