// RUN: dfx query %s leaked-allocations | filecheck %s
// The branch around the free is inside the loop, and is no exit from it.

llvm.func @malloc(i32) -> !llvm.ptr
llvm.func @free(!llvm.ptr)
llvm.func @f(%n: i32) {
  %null = llvm.mlir.zero : !llvm.ptr
  %c0 = llvm.mlir.constant(0 : i32) : i32
  %c1 = llvm.mlir.constant(1 : i32) : i32
  llvm.br ^head(%null, %c0 : !llvm.ptr, i32)
^head(%carried: !llvm.ptr, %i: i32):
  %more = llvm.icmp "slt" %i, %n : i32
  llvm.cond_br %more, ^body, ^exit
^body:
  %first = llvm.icmp "eq" %i, %c0 : i32
  llvm.cond_br %first, ^allocate, ^use(%carried : !llvm.ptr)
^allocate:
  %new = llvm.call @malloc(%c1) : (i32) -> !llvm.ptr
  llvm.br ^use(%new : !llvm.ptr)
^use(%p: !llvm.ptr):
  %end = llvm.sub %n, %c1 : i32
  %last = llvm.icmp "eq" %i, %end : i32
  llvm.cond_br %last, ^free, ^next
^free:
  llvm.call @free(%p) : (!llvm.ptr) -> ()
  llvm.br ^next
^next:
  %j = llvm.add %i, %c1 : i32
  llvm.br ^head(%p, %j : !llvm.ptr, i32)
^exit:
  llvm.return
}

// CHECK-NOT: @f
