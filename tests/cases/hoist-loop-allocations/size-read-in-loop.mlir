// RUN: dfx opt --hoist-loop-allocations %s
// Must stay: every iteration reads its own size from memory.

func.func @size_read_in_loop(%x: f32, %n: index, %sizes: memref<?xindex>) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %x) -> f32 {
    %len = memref.load %sizes[%i] : memref<?xindex>
    %buf = memref.alloc(%len) : memref<?xf32>
    memref.store %acc, %buf[%c0] : memref<?xf32>
    %v = memref.load %buf[%c0] : memref<?xf32>
    %next = arith.addf %v, %x : f32
    memref.dealloc %buf : memref<?xf32>
    scf.yield %next : f32
  }
  return %sum : f32
}

// CHECK-NOT: memref.alloc
// CHECK: scf.for
// CHECK: memref.alloc(
// CHECK: memref.dealloc
// CHECK: scf.yield
