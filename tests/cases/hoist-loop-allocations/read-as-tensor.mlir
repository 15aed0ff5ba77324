// RUN: dfx opt --hoist-loop-allocations %s
// Must change: a tensor that is only read keeps nothing. The tensor that is carried on does.

func.func @readers(%n: index, %first: tensor<8xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%carried = %first) -> tensor<8xf32> {
    %buf = memref.alloc() : memref<4xf32>
    %read = bufferization.to_tensor %buf : memref<4xf32> to tensor<4xf32>
    %v = tensor.extract %read[%c0] : tensor<4xf32>
    memref.dealloc %buf : memref<4xf32>
    %kept = memref.alloc() : memref<8xf32>
    %next = bufferization.to_tensor %kept : memref<8xf32> to tensor<8xf32>
    memref.dealloc %kept : memref<8xf32>
    scf.yield %next : tensor<8xf32>
  }
  return
}

// CHECK: memref.alloc() : memref<4xf32>
// CHECK-NEXT: scf.for
// CHECK: memref.alloc() : memref<8xf32>
// CHECK: scf.yield
// CHECK: memref.dealloc %{{.*}} : memref<4xf32>
