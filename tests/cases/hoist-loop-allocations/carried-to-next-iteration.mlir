// RUN: dfx opt --hoist-loop-allocations %s
// Must stay: each iteration writes its new buffer while the previous one is still to be read, so
// two are alive at once.

func.func @carried_to_next_iteration(%x: f32, %n: index, %first: memref<f32>) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%prev = %first) -> memref<f32> {
    %buf = memref.alloc() : memref<f32>
    memref.store %x, %buf[] : memref<f32>
    %old = memref.load %prev[] : memref<f32>
    %new = arith.addf %old, %x : f32
    memref.store %new, %buf[] : memref<f32>
    memref.dealloc %prev : memref<f32>
    scf.yield %buf : memref<f32>
  }
  %r = memref.load %sum[] : memref<f32>
  memref.dealloc %sum : memref<f32>
  return %r : f32
}

// CHECK-NOT: memref.alloc
// CHECK: scf.for
// CHECK: memref.alloc(
// CHECK: memref.dealloc
// CHECK: scf.yield
