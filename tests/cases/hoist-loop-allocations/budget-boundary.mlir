// RUN: dfx opt --hoist-loop-allocations=max-hoisted-bytes=64 %s
// Must change in part: the 64-byte buffer just fits the budget and moves; the 68-byte one does not.

func.func @budget_boundary(%x: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %sum = scf.for %i = %c0 to %n step %c1 iter_args(%acc = %x) -> f32 {
    %over = memref.alloc() : memref<17xf32>
    %fits = memref.alloc() : memref<16xf32>
    memref.store %acc, %over[%c0] : memref<17xf32>
    %u = memref.load %over[%c0] : memref<17xf32>
    memref.store %u, %fits[%c0] : memref<16xf32>
    %v = memref.load %fits[%c0] : memref<16xf32>
    %next = arith.addf %v, %x : f32
    memref.dealloc %fits : memref<16xf32>
    memref.dealloc %over : memref<17xf32>
    scf.yield %next : f32
  }
  return %sum : f32
}

// CHECK: memref.alloc({{.*}}memref<16xf32>
// CHECK: scf.for
// CHECK: memref.alloc({{.*}}memref<17xf32>
// CHECK: memref.dealloc {{.*}}memref<17xf32>
// CHECK: scf.yield
// CHECK: memref.dealloc {{.*}}memref<16xf32>
