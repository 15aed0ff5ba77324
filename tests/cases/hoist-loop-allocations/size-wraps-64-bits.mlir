// RUN: dfx opt --hoist-loop-allocations=max-hoisted-bytes=64 %s
// Must stay: 2^62 + 4 floats is far over the budget, although the byte count is 16 modulo 2^64.

func.func @size_wraps_64_bits(%x: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %x) -> f32 {
    %buf = memref.alloc() : memref<4611686018427387908xf32>
    memref.store %acc, %buf[%c0] : memref<4611686018427387908xf32>
    %v = memref.load %buf[%c0] : memref<4611686018427387908xf32>
    %next = arith.addf %v, %x : f32
    memref.dealloc %buf : memref<4611686018427387908xf32>
    scf.yield %next : f32
  }
  return %sum : f32
}

// CHECK-NOT: memref.alloc
// CHECK: scf.for
// CHECK: memref.alloc(
// CHECK: memref.dealloc
// CHECK: scf.yield
