// RUN: dfx opt %s --hoist-loop-allocations | filecheck %s
// Each buffer is small, but together they are too much for a loop that may not run.

func.func @f(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %b0 = memref.alloca() : memref<16384xi32>
    %b1 = memref.alloca() : memref<16384xi32>
    %b2 = memref.alloca() : memref<16384xi32>
    %b3 = memref.alloca() : memref<16384xi32>
    %b4 = memref.alloca() : memref<16384xi32>
  }
  return
}

// CHECK-NOT: memref.alloca
// CHECK: scf.for
