// RUN: dfx opt --hoist-loop-allocations %s
// Must change: without tokens, a gpu pair is like any other.

func.func @synchronous_gpu_pair(%x: f32, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %buf = gpu.alloc () : memref<8xf32>
    gpu.memset %buf, %x : memref<8xf32>, f32
    gpu.dealloc %buf : memref<8xf32>
  }
  return
}

// CHECK: gpu.alloc
// CHECK-NEXT: scf.for
// CHECK-NEXT: gpu.memset
// CHECK-NEXT: }
// CHECK-NEXT: gpu.dealloc
