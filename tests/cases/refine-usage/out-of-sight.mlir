// RUN: dfx opt --refine-usage %s
// What reaches a declaration, a pointer or a function value is external, and so are the types that mention it.
util.global private mutable @pointed_at : !stream.resource<*>
func.func private @declared(!stream.resource<*>) -> !stream.resource<*>
func.func private @taken(%x: !stream.resource<*>) {
  return
}
func.func private @main(%n: index, %bits: i32) {
  %a = stream.async.splat %bits : i32 -> !stream.resource<*>{%n}
  %b = func.call @declared(%a) : (!stream.resource<*>) -> !stream.resource<*>
  %p = util.global.address @pointed_at : !util.ptr<!stream.resource<*>>
  %c = util.global.load.indirect %p : !util.ptr<!stream.resource<*>> -> !stream.resource<*>
  %f = func.constant @taken : (!stream.resource<*>) -> ()
  func.call_indirect %f(%c) : (!stream.resource<*>) -> ()
  return
}

// CHECK-NOT: resource<{{\*|transient}}>
// CHECK: @pointed_at : !stream.resource<external>
// CHECK-NOT: resource<{{\*|transient}}>
