// One allocation op makes new memory each time that it runs.

func.func @loop(%n: index, %p: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = memref.alloc() : memref<8xf32>
  %last = scf.for %i = %c0 to %n step %c1 iter_args(%previous = %first) -> memref<8xf32> {
    %fresh = memref.alloc() : memref<8xf32>
    %either = arith.select %p, %previous, %fresh : memref<8xf32>
    scf.yield %fresh : memref<8xf32>
  }
  %same = scf.for %i = %c0 to %n step %c1 iter_args(%kept = %first) -> memref<8xf32> {
    scf.yield %kept : memref<8xf32>
  }
  return
}
// ALIAS: @loop %previous %fresh no
// ALIAS: @loop %either %fresh may
// ALIAS: @loop %last %first may
// ALIAS: @loop %same %first must

func.func private @make() -> memref<8xf32> {
  %m = memref.alloc() : memref<8xf32>
  return %m : memref<8xf32>
}
func.func private @twice() -> (memref<8xf32>, memref<8xf32>) {
  %m = func.call @make() : () -> memref<8xf32>
  return %m, %m : memref<8xf32>, memref<8xf32>
}
func.func private @published(%box: memref<memref<8xf32>>) -> memref<8xf32> {
  %m = memref.alloc() : memref<8xf32>
  memref.store %m, %box[] : memref<memref<8xf32>>
  return %m : memref<8xf32>
}
func.func @callees(%outer: memref<8xf32>, %box: memref<memref<8xf32>>) {
  %a = func.call @make() : () -> memref<8xf32>
  %b = func.call @make() : () -> memref<8xf32>
  %c, %d = func.call @twice() : () -> (memref<8xf32>, memref<8xf32>)
  %e = func.call @published(%box) : (memref<memref<8xf32>>) -> memref<8xf32>
  %loaded = memref.load %box[] : memref<memref<8xf32>>
  return
}
// ALIAS: @callees %a %b no
// ALIAS: @callees %a %outer no
// ALIAS: @callees %a %loaded no
// ALIAS: @callees %c %d may
// ALIAS: @callees %e %loaded may

func.func private @recurse(%given: memref<8xf32>, %p: i1) -> memref<8xf32> {
  %own = memref.alloc() : memref<8xf32>
  cf.cond_br %p, ^deeper, ^done
^deeper:
  %inner = func.call @recurse(%own, %p) : (memref<8xf32>, i1) -> memref<8xf32>
  return %inner : memref<8xf32>
^done:
  return %given : memref<8xf32>
}
// ALIAS: @recurse %given %own no
// ALIAS: @recurse %inner %own may

// %behind is placed by the last iteration's %i, which this iteration's does not cancel.
func.func @stale_offset(%base: !llvm.ptr, %from: !llvm.ptr) {
  %zero = arith.constant 0 : i64
  cf.br ^loop(%base : !llvm.ptr)
^loop(%behind: !llvm.ptr):
  %i = llvm.load %from : !llvm.ptr -> i64
  %minus = arith.subi %zero, %i : i64
  %back = llvm.getelementptr %behind[%minus] : (!llvm.ptr, i64) -> !llvm.ptr, f32
  %ahead = llvm.getelementptr %base[%i] : (!llvm.ptr, i64) -> !llvm.ptr, f32
  %home = llvm.getelementptr %ahead[%minus] : (!llvm.ptr, i64) -> !llvm.ptr, f32
  cf.br ^loop(%ahead : !llvm.ptr)
}
// ALIAS: @stale_offset %back %base may
// ALIAS: @stale_offset %home %base must
