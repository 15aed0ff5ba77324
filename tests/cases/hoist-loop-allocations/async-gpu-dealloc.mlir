// RUN: dfx opt --hoist-loop-allocations %s
// Must stay: the free waits on a token made in the iteration, and the iteration waits on the token
// of the free.

func.func @async_gpu_dealloc(%x: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %x) -> f32 {
    %buf = gpu.alloc () : memref<32xf32>
    %start = gpu.wait async
    %set = gpu.memset async [%start] %buf, %acc : memref<32xf32>, f32
    %freed = gpu.dealloc async [%set] %buf : memref<32xf32>
    gpu.wait [%freed]
    %next = arith.addf %acc, %x : f32
    scf.yield %next : f32
  }
  return %sum : f32
}

// CHECK-NOT: gpu.alloc
// CHECK: scf.for
// CHECK: gpu.alloc
// CHECK: gpu.dealloc async
// CHECK: scf.yield
