// RUN: dfx opt --hoist-loop-allocations %s
// Must change: the pair climbs out of the affine loop and then out of the scf loop around it.

func.func @nested_loops(%x: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %x) -> f32 {
    %row = affine.for %j = 0 to 8 iter_args(%part = %acc) -> f32 {
      %buf = memref.alloc() : memref<8xf32>
      affine.store %part, %buf[%j] : memref<8xf32>
      %v = affine.load %buf[%j] : memref<8xf32>
      %next = arith.addf %v, %x : f32
      memref.dealloc %buf : memref<8xf32>
      affine.yield %next : f32
    }
    scf.yield %row : f32
  }
  return %sum : f32
}

// CHECK: memref.alloc(
// CHECK: scf.for
// CHECK-NOT: memref.alloc
// CHECK-NOT: memref.dealloc
// CHECK: scf.yield
// CHECK: memref.dealloc
