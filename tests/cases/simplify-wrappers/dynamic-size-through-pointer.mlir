// RUN: dfx opt --simplify-wrappers %s
// The first three must merge: a round trip is a cast, and two pointers to one address give one memref.
// The last must stay, because its pointer has moved.

!t = tensor<?xf32>
!m = memref<?xf32>
func.func private @sum(%u: !t, %w: !t) -> (!t, !t) {
  %s = stablehlo.add %u, %w : !t
  return %s, %s : !t, !t
}
func.func @host(%a: !m, %fixed: memref<4xf32>, %p: !llvm.ptr) {
  %pa = "enzymexla.memref2pointer"(%a) : (!m) -> !llvm.ptr
  %again = "enzymexla.pointer2memref"(%pa) : (!llvm.ptr) -> !m
  enzymexla.xla_wrapper @sum (%a, %again) : (!m, !m) -> ()
  %pf = "enzymexla.memref2pointer"(%fixed) : (memref<4xf32>) -> !llvm.ptr
  %open = "enzymexla.pointer2memref"(%pf) : (!llvm.ptr) -> !m
  enzymexla.xla_wrapper @sum (%open, %fixed) : (!m, memref<4xf32>) -> ()
  %plain = "enzymexla.pointer2memref"(%p) : (!llvm.ptr) -> !m
  %far = llvm.addrspacecast %p : !llvm.ptr to !llvm.ptr<1>
  %same = llvm.getelementptr %far[0] : (!llvm.ptr<1>) -> !llvm.ptr<1>, i8
  %device = "enzymexla.pointer2memref"(%same) : (!llvm.ptr<1>) -> memref<?xf32, 1>
  enzymexla.xla_wrapper @sum (%plain, %device) : (!m, memref<?xf32, 1>) -> ()
  %next = llvm.getelementptr %p[1] : (!llvm.ptr) -> !llvm.ptr, f32
  %rest = "enzymexla.pointer2memref"(%next) : (!llvm.ptr) -> !m
  enzymexla.xla_wrapper @sum (%plain, %rest) : (!m, !m) -> ()
  return
}

// CHECK-COUNT-3: enzymexla.xla_wrapper @sum_reduced {{.*}} : (memref<?xf32>) -> ()
// CHECK: enzymexla.xla_wrapper @sum {{.*}} : (memref<?xf32>, memref<?xf32>) -> ()
