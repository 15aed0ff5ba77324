// A value merged from two branches may be either input and is distinct from a third allocation.

func.func @merge(%p: i1) {
  %a = memref.alloc() : memref<8xf32>
  %b = memref.alloc() : memref<8xf32>
  %c = memref.alloc() : memref<8xf32>
  %either = scf.if %p -> memref<8xf32> {
    scf.yield %a : memref<8xf32>
  } else {
    scf.yield %b : memref<8xf32>
  }
  return
}

// The first answer on each line is the most precise.
// ALIAS: @merge %either %a may
// ALIAS: @merge %either %b may
// ALIAS: @merge %either %c no|may
