// Separate allocations that are alive together never overlap, and that answer is required. The same
// holds for views of them.

func.func @fresh(%n: index) {
  %a = memref.alloc() : memref<8xf32>
  %b = memref.alloc() : memref<8xf32>
  %sized = memref.alloc(%n) : memref<?xf32>
  %stack = memref.alloca() : memref<8xf32>
  %tail = memref.subview %a[6] [2] [1] : memref<8xf32> to memref<2xf32, strided<[1], offset: 6>>
  return
}

// The first answer on each line is the most precise.
// ALIAS: @fresh %a %b no
// ALIAS: @fresh %a %sized no
// ALIAS: @fresh %a %stack no
// ALIAS: @fresh %tail %b no
