// RUN: dfx opt --hoist-loop-allocations %s
// Must change: linalg.fill only writes the buffer, and the fill itself stays in the loop.

func.func @linalg_fill_user(%x: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %x) -> f32 {
    %buf = memref.alloc() : memref<32xf32>
    linalg.fill ins(%acc : f32) outs(%buf : memref<32xf32>)
    %v = memref.load %buf[%c1] : memref<32xf32>
    %next = arith.addf %v, %x : f32
    memref.dealloc %buf : memref<32xf32>
    scf.yield %next : f32
  }
  return %sum : f32
}

// CHECK: memref.alloc(
// CHECK: scf.for
// CHECK-NOT: memref.alloc
// CHECK-NOT: memref.dealloc
// CHECK: linalg.fill
// CHECK-NOT: memref.dealloc
// CHECK: scf.yield
// CHECK: memref.dealloc
