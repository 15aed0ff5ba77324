// RUN: dfx opt --hoist-loop-allocations %s
// Must change, with no guard: the size of another buffer is always valid.

func.func @size_of_existing_buffer(%x: f32, %n: index, %data: memref<?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %size = memref.dim %data, %c0 : memref<?xf32>
  scf.for %i = %c0 to %n step %c1 {
    %buf = memref.alloc(%size) : memref<?xf32>
    memref.store %x, %buf[%c0] : memref<?xf32>
    memref.dealloc %buf : memref<?xf32>
  }
  return
}

// CHECK-NOT: arith.select
// CHECK: memref.alloc(
// CHECK: scf.for
// CHECK-NOT: memref.alloc
// CHECK-NOT: memref.dealloc
// CHECK: {{^    [}]}}
// CHECK-NEXT: memref.dealloc
