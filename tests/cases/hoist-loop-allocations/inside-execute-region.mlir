// RUN: dfx opt --hoist-loop-allocations %s
// Must change: the execute_region runs exactly once per iteration, so the pair inside it is
// ordinary per-iteration scratch.

func.func @inside_execute_region(%x: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %x) -> f32 {
    %step = scf.execute_region -> f32 {
      %buf = memref.alloc() : memref<4xf32>
      memref.store %acc, %buf[%c0] : memref<4xf32>
      %v = memref.load %buf[%c0] : memref<4xf32>
      %next = arith.addf %v, %x : f32
      memref.dealloc %buf : memref<4xf32>
      scf.yield %next : f32
    }
    %damped = math.tanh %step : f32
    scf.yield %damped : f32
  }
  return %sum : f32
}

// CHECK: memref.alloc(
// CHECK: scf.for
// CHECK-NOT: memref.alloc
// CHECK-NOT: memref.dealloc
// CHECK: math.tanh
// CHECK-NOT: memref.dealloc
// CHECK: scf.yield
// CHECK: memref.dealloc
