// RUN: dfx opt --hoist-loop-allocations %s
// Must stay: the assertion is what makes the size valid.

func.func @size_after_assertion(%x: f32, %len: index, %flag: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  scf.for %i = %c0 to %c4 step %c1 {
    cf.assert %flag, "bad length"
    %buf = memref.alloc(%len) : memref<?xf32>
    memref.store %x, %buf[%c0] : memref<?xf32>
    memref.dealloc %buf : memref<?xf32>
  }
  return
}

// CHECK-NOT: memref.alloc(
// CHECK: cf.assert
// CHECK: memref.alloc(
