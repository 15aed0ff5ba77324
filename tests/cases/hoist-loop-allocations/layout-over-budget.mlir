// RUN: dfx opt --hoist-loop-allocations=max-hoisted-bytes=64 %s
// Must stay: 8 floats that are 4 apart span 116 bytes.

func.func @layout_over_budget(%x: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %buf = memref.alloc() : memref<8xf32, strided<[4]>>
    memref.store %x, %buf[%c0] : memref<8xf32, strided<[4]>>
    memref.dealloc %buf : memref<8xf32, strided<[4]>>
  }
  return
}

// CHECK-NOT: memref.alloc(
// CHECK: scf.for
// CHECK: memref.alloc(
