// RUN: dfx opt --hoist-loop-allocations %s
// Must stay: the callee may keep the buffer.

func.func private @callee(memref<8xf32>)
func.func @callee_without_body(%n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %buf = memref.alloc() : memref<8xf32>
    func.call @callee(%buf) : (memref<8xf32>) -> ()
    memref.dealloc %buf : memref<8xf32>
  }
  return
}

// CHECK-NOT: memref.alloc(
// CHECK: scf.for
// CHECK: memref.alloc(
