// RUN: dfx opt --hoist-loop-allocations %s
// Must change, with a guard made of the loop's maps.

func.func @guarded_affine_loop(%x: f32, %n: index, %len: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  affine.for %i = 2 to %n {
    %buf = memref.alloc(%len) : memref<?xf32>
    memref.store %x, %buf[%c0] : memref<?xf32>
    memref.dealloc %buf : memref<?xf32>
  }
  return
}

// CHECK: arith.cmpi slt, %c2{{.*}}, %arg1
// CHECK: arith.select
// CHECK: memref.alloc(
// CHECK: affine.for
// CHECK-NOT: memref.alloc
// CHECK-NOT: memref.dealloc
// CHECK: {{^    [}]}}
// CHECK-NEXT: memref.dealloc
