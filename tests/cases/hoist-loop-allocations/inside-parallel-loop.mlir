// RUN: dfx opt --hoist-loop-allocations %s
// Must change in part: the pair leaves the sequential loop but not the parallel one, whose
// iterations each need a buffer of their own.

func.func @inside_parallel_loop(%x: f32, %n: index, %out: memref<4xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  affine.parallel (%lane) = (0) to (4) {
    %sum = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %x) -> f32 {
      %buf = memref.alloc() : memref<2xf32>
      memref.store %acc, %buf[%c0] : memref<2xf32>
      %v = memref.load %buf[%c0] : memref<2xf32>
      %next = arith.addf %v, %x : f32
      memref.dealloc %buf : memref<2xf32>
      scf.yield %next : f32
    }
    memref.store %sum, %out[%lane] : memref<4xf32>
  }
  return
}

// CHECK-NOT: memref.alloc
// CHECK: affine.parallel
// CHECK: memref.alloc(
// CHECK: scf.for
// CHECK-NOT: memref.alloc
// CHECK-NOT: memref.dealloc
// CHECK: scf.yield
// CHECK: memref.dealloc
