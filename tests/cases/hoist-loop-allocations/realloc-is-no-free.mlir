// RUN: dfx opt --hoist-loop-allocations %s
// Must stay: the realloc frees the buffer, and copies it too.

func.func @realloc_is_no_free(%x: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %buf = memref.alloc() : memref<8xf32>
    memref.store %x, %buf[%c0] : memref<8xf32>
    %big = memref.realloc %buf : memref<8xf32> to memref<16xf32>
    memref.dealloc %big : memref<16xf32>
  }
  return
}

// CHECK-NOT: memref.alloc(
// CHECK: scf.for
// CHECK: memref.alloc(
// CHECK: memref.realloc
// CHECK-NEXT: memref.dealloc
// CHECK-NEXT: }
