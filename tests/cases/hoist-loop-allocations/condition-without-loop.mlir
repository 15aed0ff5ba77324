// RUN: dfx opt --hoist-loop-allocations %s
// Must stay in the condition: leaving it gains nothing once the loop is left.

func.func @condition_without_loop(%x: f32, %n: index, %flag: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.if %flag {
    scf.for %i = %c0 to %n step %c1 {
      %buf = memref.alloc() : memref<8xf32>
      memref.store %x, %buf[%c0] : memref<8xf32>
      memref.dealloc %buf : memref<8xf32>
    }
  }
  return
}

// CHECK-NOT: memref.alloc
// CHECK: scf.if
// CHECK: memref.alloc(
// CHECK: scf.for
// CHECK-NOT: memref.alloc
