// RUN: dfx opt --hoist-loop-allocations %s
// Must stay: the size is not negative, but only the condition bounds it.

func.func @huge_size_under_condition(%x: f32, %len: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %size = arith.maxsi %len, %c0 : index
  scf.for %i = %c0 to %c4 step %c1 {
    %small = arith.cmpi ult, %len, %i : index
    scf.if %small {
      %buf = memref.alloc(%size) : memref<?xf32>
      memref.store %x, %buf[%c0] : memref<?xf32>
      memref.dealloc %buf : memref<?xf32>
    }
  }
  return
}

// CHECK-NOT: memref.alloc(
// CHECK: scf.if
// CHECK: memref.alloc(
