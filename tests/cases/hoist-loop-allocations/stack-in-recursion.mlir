// RUN: dfx opt %s --hoist-loop-allocations | filecheck %s
// Only the deepest call takes the buffer. Hoisted, every level would.

func.func private @sink(%b: memref<16384xi32>, %i: index) attributes {no_inline} {
  %v = arith.constant 1 : i32
  memref.store %v, %b[%i] : memref<16384xi32>
  return
}
func.func @walk(%depth: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %leaf = arith.cmpi eq, %depth, %c0 : index
  scf.for %i = %c0 to %c1 step %c1 {
    scf.if %leaf {
      %b = memref.alloca() : memref<16384xi32>
      func.call @sink(%b, %i) : (memref<16384xi32>, index) -> ()
    } else {
      %d = arith.subi %depth, %c1 : index
      func.call @walk(%d) : (index) -> ()
    }
  }
  return
}

// CHECK: scf.if
// CHECK-NEXT: memref.alloca
