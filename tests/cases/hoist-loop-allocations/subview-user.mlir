// RUN: dfx opt --hoist-loop-allocations %s
// Must change: the buffer is reached through a view that depends on the iteration, and the view
// ends with the iteration too.

func.func @subview_user(%x: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c60 = arith.constant 60 : index
  %sum = scf.for %i = %c0 to %c60 step %c1 iter_args(%acc = %x) -> f32 {
    %buf = memref.alloc() : memref<64xf32>
    %win = memref.subview %buf[%i] [4] [1] : memref<64xf32> to memref<4xf32, strided<[1], offset: ?>>
    memref.store %acc, %win[%c1] : memref<4xf32, strided<[1], offset: ?>>
    %v = memref.load %win[%c1] : memref<4xf32, strided<[1], offset: ?>>
    %next = arith.addf %v, %x : f32
    memref.dealloc %buf : memref<64xf32>
    scf.yield %next : f32
  }
  return %sum : f32
}

// CHECK: memref.alloc(
// CHECK: scf.for
// CHECK-NOT: memref.alloc
// CHECK-NOT: memref.dealloc
// CHECK: scf.yield
// CHECK: memref.dealloc
