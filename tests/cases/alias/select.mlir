// A select may be either operand and nothing else. Two selects with the same operands but different
// conditions need not agree.

func.func @choose(%p: i1, %q: i1) {
  %a = memref.alloc() : memref<8xf32>
  %b = memref.alloc() : memref<8xf32>
  %c = memref.alloc() : memref<8xf32>
  %first = arith.select %p, %a, %b : memref<8xf32>
  %second = arith.select %q, %a, %b : memref<8xf32>
  %only = arith.select %p, %a, %a : memref<8xf32>
  return
}

// The first answer on each line is the most precise.
// ALIAS: @choose %first %a may
// ALIAS: @choose %first %b may
// ALIAS: @choose %first %second may
// ALIAS: @choose %first %c no|may
// ALIAS: @choose %only %a must|may
