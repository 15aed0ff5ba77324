// RUN: dfx opt --hoist-loop-allocations %s
// Must change: once lowered, the loop takes 4 KiB more stack on each turn, and the run overflows the stack.

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %turns = arith.constant 100000 : index
  scf.for %i = %c0 to %turns step %c1 {
    %scratch = memref.alloca() : memref<512xindex>
    memref.store %i, %scratch[%c0] : memref<512xindex>
  }
  return
}

// CHECK: memref.alloca
// CHECK: scf.for
// CHECK-NOT: memref.alloca
