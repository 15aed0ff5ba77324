// RUN: dfx opt --hoist-loop-allocations %s
// Must change: the callee neither keeps nor frees the buffer, and memref.dim only looks at it.

func.func private @callee(%m: memref<8xf32>) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%m : memref<8xf32>)
  return
}
func.func @callee_only_uses(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %buf = memref.alloc() : memref<8xf32>
    %size = memref.dim %buf, %c0 : memref<8xf32>
    func.call @callee(%buf) : (memref<8xf32>) -> ()
    memref.dealloc %buf : memref<8xf32>
  }
  return
}

// CHECK: memref.alloc(
// CHECK: scf.for
// CHECK-NOT: memref.alloc
// CHECK-NOT: memref.dealloc
// CHECK: {{^    [}]}}
// CHECK-NEXT: memref.dealloc
