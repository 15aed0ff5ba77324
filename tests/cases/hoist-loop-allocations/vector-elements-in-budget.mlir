// RUN: dfx opt --hoist-loop-allocations=max-hoisted-bytes=64 %s
// Must change: two vectors of four f32 take 32 bytes, which is within the budget.

func.func @vector_elements_in_budget(%x: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %x) -> f32 {
    %buf = memref.alloc() : memref<2xvector<4xf32>>
    %wide = vector.broadcast %acc : f32 to vector<4xf32>
    memref.store %wide, %buf[%c1] : memref<2xvector<4xf32>>
    %v = memref.load %buf[%c1] : memref<2xvector<4xf32>>
    %next = vector.reduction <add>, %v : vector<4xf32> into f32
    memref.dealloc %buf : memref<2xvector<4xf32>>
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
