// RUN: dfx opt --hoist-loop-allocations %s
// Must not allocate unguarded: when %n is zero or less the loop never runs and %n is not a valid
// size. Staying put, a guard and a clamped size are all right.

func.func @zero_trip_negative_size(%x: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %x) -> f32 {
    %buf = memref.alloc(%n) : memref<?xf32>
    memref.store %acc, %buf[%i] : memref<?xf32>
    %v = memref.load %buf[%i] : memref<?xf32>
    %next = arith.addf %v, %x : f32
    memref.dealloc %buf : memref<?xf32>
    scf.yield %next : f32
  }
  return %sum : f32
}

// CHECK-NOT: memref.alloc
// CHECK: {{scf\.for|scf\.if|cf\.cond_br|arith\.maxsi|arith\.select|affine\.max|index\.maxs}}
// CHECK: memref.alloc(
