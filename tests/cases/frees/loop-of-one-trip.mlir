// RUN: dfx query %s use-after-free | filecheck %s
// The step is the bound, so there is no second trip.

func.func @f(%n: index) {
  %c0 = arith.constant 0 : index
  %pos = arith.cmpi sgt, %n, %c0 : index
  scf.if %pos {
    %m = memref.alloc() : memref<4xf32>
    scf.for %i = %c0 to %n step %n { memref.dealloc %m : memref<4xf32> }
  }
  return
}

// CHECK-NOT: @f
