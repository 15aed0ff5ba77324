// RUN: dfx query %s use-after-free | filecheck %s
// The freed value is the result of an scf.if, and the loop around it carries nothing.

func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %seven = arith.constant 7 : i32
  %yes = arith.constant true
  scf.for %i = %c0 to %c1 step %c1 {
    %made = memref.alloc() : memref<4xi32>
    memref.store %seven, %made[%c0] : memref<4xi32>
    %chosen = scf.if %yes -> memref<4xi32> {
      scf.yield %made : memref<4xi32>
    } else {
      scf.yield %made : memref<4xi32>
    }
    memref.dealloc %chosen : memref<4xi32>
    %stale = memref.load %made[%c0] : memref<4xi32>
    vector.print %stale : i32
  }
  return
}

// CHECK: @main memref.load:{{[0-9]+}} @main %made
