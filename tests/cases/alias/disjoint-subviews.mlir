// Views of one buffer are not the same memory just because they share a base: these cover different
// elements.

func.func @halves(%base: memref<8xf32>) {
  %low = memref.subview %base[0] [4] [1] : memref<8xf32> to memref<4xf32, strided<[1]>>
  %high = memref.subview %base[4] [4] [1] : memref<8xf32> to memref<4xf32, strided<[1], offset: 4>>
  %even = memref.subview %base[0] [4] [2] : memref<8xf32> to memref<4xf32, strided<[2]>>
  %odd = memref.subview %base[1] [4] [2] : memref<8xf32> to memref<4xf32, strided<[2], offset: 1>>
  return
}

// The first answer on each line is the most precise.
// ALIAS: @halves %low %high no|may
// ALIAS: @halves %even %odd no|may
