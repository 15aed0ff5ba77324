// RUN: dfx opt --hoist-loop-allocations %s
// Must change: an scf.while runs its iterations one after another, and the buffer lives within one.

func.func @while_body(%x: f32, %limit: f32) -> f32 {
  %sum = scf.while (%cur = %x) : (f32) -> f32 {
    %more = arith.cmpf olt, %cur, %limit : f32
    scf.condition(%more) %cur : f32
  } do {
  ^bb0(%acc: f32):
    %buf = memref.alloc() : memref<f32>
    memref.store %acc, %buf[] : memref<f32>
    %v = memref.load %buf[] : memref<f32>
    %next = arith.addf %v, %x : f32
    memref.dealloc %buf : memref<f32>
    scf.yield %next : f32
  }
  return %sum : f32
}

// CHECK: memref.alloc(
// CHECK: scf.while
// CHECK-NOT: memref.alloc
// CHECK-NOT: memref.dealloc
// CHECK: scf.yield
// CHECK: memref.dealloc
