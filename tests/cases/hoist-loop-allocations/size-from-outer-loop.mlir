// RUN: dfx opt --hoist-loop-allocations %s
// Must change in part: the size is the outer loop's counter.

func.func @size_from_outer_loop(%x: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  scf.for %i = %c0 to %n step %c1 {
    scf.for %j = %c0 to %c4 step %c1 {
      %buf = memref.alloc(%i) : memref<?xf32>
      memref.store %x, %buf[%c0] : memref<?xf32>
      memref.dealloc %buf : memref<?xf32>
    }
  }
  return
}

// CHECK-NOT: memref.alloc
// CHECK: scf.for
// CHECK: memref.alloc(
// CHECK-NEXT: scf.for
// CHECK-NEXT: memref.store
// CHECK-NEXT: }
// CHECK-NEXT: memref.dealloc
