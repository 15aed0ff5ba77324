// RUN: dfx opt --hoist-loop-allocations %s
// Must change, with a guard that compares as the loop does.

func.func @guarded_unsigned_loop(%x: f32, %n: index, %len: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for unsigned %i = %c0 to %n step %c1 {
    %buf = memref.alloc(%len) : memref<?xf32>
    memref.store %x, %buf[%c0] : memref<?xf32>
    memref.dealloc %buf : memref<?xf32>
  }
  return
}

// CHECK: arith.cmpi ult
// CHECK: arith.select
// CHECK: memref.alloc(
// CHECK: scf.for
// CHECK-NOT: memref.alloc
// CHECK-NOT: memref.dealloc
// CHECK: {{^    [}]}}
// CHECK-NEXT: memref.dealloc
