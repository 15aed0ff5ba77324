// RUN: dfx opt --hoist-loop-allocations %s
// Must stay: whether the body runs cannot be told beforehand.

func.func @size_in_while_body(%x: f32, %len: index, %flag: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.while : () -> () {
    scf.condition(%flag)
  } do {
    %buf = memref.alloc(%len) : memref<?xf32>
    memref.store %x, %buf[%c0] : memref<?xf32>
    memref.dealloc %buf : memref<?xf32>
    scf.yield
  }
  return
}

// CHECK-NOT: memref.alloc(
// CHECK: scf.while
// CHECK: memref.alloc(
