// RUN: dfx opt --hoist-loop-allocations %s
// Must stay: the callee gets the buffer through a cast and frees it, so the next iteration needs a
// new one.

func.func private @take(%m: memref<?xf32>) -> f32 {
  %c0 = arith.constant 0 : index
  %v = memref.load %m[%c0] : memref<?xf32>
  memref.dealloc %m : memref<?xf32>
  return %v : f32
}
func.func @callee_frees(%x: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %x) -> f32 {
    %buf = memref.alloc() : memref<1xf32>
    memref.store %acc, %buf[%c0] : memref<1xf32>
    %any = memref.cast %buf : memref<1xf32> to memref<?xf32>
    %v = func.call @take(%any) : (memref<?xf32>) -> f32
    %next = arith.addf %v, %x : f32
    scf.yield %next : f32
  }
  return %sum : f32
}

// CHECK-NOT: memref.alloc
// CHECK: scf.for
// CHECK: memref.alloc(
