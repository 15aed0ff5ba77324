// RUN: dfx query %s use-after-free | filecheck %s
// The pointer is freed only where it is not the stack buffer.

llvm.func @malloc(i64) -> !llvm.ptr
llvm.func @free(!llvm.ptr)
llvm.func @f(%big: i1, %n: i64) -> i8 {
  %one = llvm.mlir.constant(1 : i32) : i32
  %s = llvm.alloca %one x !llvm.array<64 x i8> : (i32) -> !llvm.ptr
  llvm.cond_br %big, ^heap, ^use(%s : !llvm.ptr)
^heap:
  %h = llvm.call @malloc(%n) : (i64) -> !llvm.ptr
  llvm.br ^use(%h : !llvm.ptr)
^use(%p: !llvm.ptr):
  %same = llvm.icmp "eq" %p, %s : !llvm.ptr
  llvm.cond_br %same, ^out, ^free
^free:
  llvm.call @free(%p) : (!llvm.ptr) -> ()
  llvm.br ^out
^out:
  %x = llvm.load %s : !llvm.ptr -> i8
  llvm.return %x : i8
}

// CHECK-NOT: @f
