// RUN: dfx opt --hoist-loop-allocations %s
// Must change, with a guard: the size counts only under a condition that is known beforehand.

func.func @guarded_by_condition(%x: f32, %len: index, %flag: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  scf.for %i = %c0 to %c4 step %c1 {
    scf.if %flag {
      %buf = memref.alloc(%len) : memref<?xf32>
      memref.store %x, %buf[%c0] : memref<?xf32>
      memref.dealloc %buf : memref<?xf32>
    }
  }
  return
}

// CHECK: %[[SIZE:.*]] = arith.select
// CHECK: memref.alloc(%[[SIZE]])
// CHECK: scf.for
// CHECK-NOT: memref.alloc
// CHECK-NOT: memref.dealloc
// CHECK: {{^    [}]}}
// CHECK-NEXT: memref.dealloc
