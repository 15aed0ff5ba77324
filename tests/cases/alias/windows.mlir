// Offsets, sizes and strides, in bytes.

func.func @tiles(%m: memref<8x8xf32>, %i: index, %j: index) {
  %c4 = arith.constant 4 : index
  %left = memref.subview %m[0, 0] [8, 4] [1, 1] : memref<8x8xf32> to memref<8x4xf32, strided<[8, 1]>>
  %right = memref.subview %m[0, 4] [8, 4] [1, 1] : memref<8x8xf32> to memref<8x4xf32, strided<[8, 1], offset: 4>>
  %row = memref.subview %m[2, 0] [1, 8] [1, 1] : memref<8x8xf32> to memref<8xf32, strided<[1], offset: 16>>
  %t = memref.transpose %m (a, b) -> (b, a) : memref<8x8xf32> to memref<8x8xf32, strided<[1, 8]>>
  %column = memref.subview %t[0, 2] [8, 1] [1, 1]
      : memref<8x8xf32, strided<[1, 8]>> to memref<8xf32, strided<[1], offset: 16>>
  %flat = memref.collapse_shape %m [[0, 1]] : memref<8x8xf32> into memref<64xf32>
  %next = arith.addi %i, %c4 : index
  %at_i = memref.subview %flat[%i] [4] [1] : memref<64xf32> to memref<4xf32, strided<[1], offset: ?>>
  %after = memref.subview %flat[%next] [4] [1] : memref<64xf32> to memref<4xf32, strided<[1], offset: ?>>
  %at_j = memref.subview %flat[%j] [4] [1] : memref<64xf32> to memref<4xf32, strided<[1], offset: ?>>
  %some = memref.subview %flat[4] [%j] [1] : memref<64xf32> to memref<?xf32, strided<[1], offset: 4>>
  %head = memref.subview %flat[0] [4] [1] : memref<64xf32> to memref<4xf32, strided<[1]>>
  %none = memref.subview %flat[2] [0] [1] : memref<64xf32> to memref<0xf32, strided<[1], offset: 2>>
  return
}
// ALIAS: @tiles %left %right no
// ALIAS: @tiles %left %row partial
// ALIAS: @tiles %m %t must
// ALIAS: @tiles %row %column must
// ALIAS: @tiles %m %flat must
// ALIAS: @tiles %at_i %after no
// ALIAS: @tiles %at_i %at_j may
// ALIAS: @tiles %head %some no
// ALIAS: @tiles %flat %some may
// ALIAS: @tiles %none %head no

func.func @reinterpreted(%m: memref<8xf32>, %any: memref<8xf32, strided<[?]>>) {
  %low = memref.subview %m[0] [4] [1] : memref<8xf32> to memref<4xf32, strided<[1]>>
  %high = memref.subview %m[4] [4] [1] : memref<8xf32> to memref<4xf32, strided<[1], offset: 4>>
  %reset = memref.reinterpret_cast %high to offset: [0], sizes: [4], strides: [1]
      : memref<4xf32, strided<[1], offset: 4>> to memref<4xf32>
  %reversed = memref.reinterpret_cast %m to offset: [7], sizes: [4], strides: [-1]
      : memref<8xf32> to memref<4xf32, strided<[-1], offset: 7>>
  %first = memref.subview %any[0] [4] [1] : memref<8xf32, strided<[?]>> to memref<4xf32, strided<[?]>>
  %second = memref.subview %any[4] [4] [1] : memref<8xf32, strided<[?]>> to memref<4xf32, strided<[?], offset: ?>>
  return
}
// ALIAS: @reinterpreted %reset %low must
// ALIAS: @reinterpreted %reset %high no
// ALIAS: @reinterpreted %reversed %high must
// ALIAS: @reinterpreted %reversed %low no
// The stride may be zero.
// ALIAS: @reinterpreted %first %second may

func.func @widths(%bytes: memref<64xi8>, %indices: memref<8xindex>) {
  %c0 = arith.constant 0 : index
  %c16 = arith.constant 16 : index
  %singles = memref.view %bytes[%c0][] : memref<64xi8> to memref<4xf32>
  %doubles = memref.view %bytes[%c0][] : memref<64xi8> to memref<4xf64>
  %halves = memref.view %bytes[%c0][] : memref<64xi8> to memref<8xf16>
  %later = memref.view %bytes[%c16][] : memref<64xi8> to memref<4xf32>
  %words = memref.view %bytes[%c0][] : memref<64xi8> to memref<4xindex>
  %low = memref.subview %indices[0] [4] [1] : memref<8xindex> to memref<4xindex, strided<[1]>>
  %high = memref.subview %indices[4] [4] [1] : memref<8xindex> to memref<4xindex, strided<[1], offset: 4>>
  return
}
// ALIAS: @widths %singles %later no
// ALIAS: @widths %doubles %later partial
// ALIAS: @widths %singles %halves must
// ALIAS: @widths %words %later may
// ALIAS: @widths %low %high no

func.func private @upper(%m: memref<8xf32>) -> memref<4xf32, strided<[1], offset: 4>> {
  %high = memref.subview %m[4] [4] [1] : memref<8xf32> to memref<4xf32, strided<[1], offset: 4>>
  return %high : memref<4xf32, strided<[1], offset: 4>>
}
func.func @of_a_choice(%a: memref<8xf32>, %b: memref<8xf32>, %p: i1) {
  %either = arith.select %p, %a, %b : memref<8xf32>
  %cast = memref.cast %either : memref<8xf32> to memref<?xf32>
  %low = memref.subview %either[0] [4] [1] : memref<8xf32> to memref<4xf32, strided<[1]>>
  %high = func.call @upper(%either) : (memref<8xf32>) -> memref<4xf32, strided<[1], offset: 4>>
  return
}
// ALIAS: @of_a_choice %either %cast must
// ALIAS: @of_a_choice %low %high no
// ALIAS: @of_a_choice %a %high may
