// Two calls of an allocator whose result is marked noalias give different memory.

llvm.func @malloc(i64) -> (!llvm.ptr {llvm.noalias})
llvm.func @pair(%bytes: i64) {
  %left = llvm.call @malloc(%bytes) : (i64) -> !llvm.ptr
  %right = llvm.call @malloc(%bytes) : (i64) -> !llvm.ptr
  llvm.return
}

// The first answer on each line is the most precise.
// ALIAS: @pair %left %right no|may
