// constant-filled
// LIFETIME: @f %c not constant
util.func public @f(%n: index) -> !stream.resource<*> {
  %c0 = arith.constant 0 : index
  %k = arith.constant 1 : i32
  %c = stream.async.constant : !stream.resource<*>{%n} = dense<1.0> : tensor<4xf32>
  %d = stream.async.fill %k, %c[%c0 to %n for %n] : i32 -> %c as !stream.resource<*>{%n}
  util.return %d : !stream.resource<*>
}

// -----
// constant-updated-through-select
// LIFETIME: @f %c not constant
util.func public @f(%n: index, %p: i1) {
  %c0 = arith.constant 0 : index
  %k = arith.constant 1 : i32
  %c = stream.async.constant : !stream.resource<*>{%n} = dense<1.0> : tensor<4xf32>
  %s = stream.async.splat %k : i32 -> !stream.resource<*>{%n}
  %x = arith.select %p, %c, %s : !stream.resource<*>
  %d = stream.async.fill %k, %x[%c0 to %n for %n] : i32 -> %x as !stream.resource<*>{%n}
  %e = stream.async.dispatch @lib::@read(%d[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  %view1 = stream.tensor.export %e : tensor<4xf32> in !stream.resource<*>{%n} -> !hal.buffer_view
  util.return
}

// -----
// constant-written-by-callee
// LIFETIME: @f %c not constant
util.func private @w(%a: !stream.resource<*>, %n: index) -> !stream.resource<*> {
  %c0 = arith.constant 0 : index
  %b = stream.async.dispatch @lib::@write(%a[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> %a{%n}
  util.return %b : !stream.resource<*>
}
util.func public @f(%n: index) {
  %c0 = arith.constant 0 : index
  %c = stream.async.constant : !stream.resource<*>{%n} = dense<1.0> : tensor<4xf32>
  %d = util.call @w(%c, %n) : (!stream.resource<*>, index) -> !stream.resource<*>
  %e = stream.async.dispatch @lib::@read(%d[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  %view1 = stream.tensor.export %e : tensor<4xf32> in !stream.resource<*>{%n} -> !hal.buffer_view
  util.return
}

// -----
// constant-global-written-by-callee
util.global private @g : !stream.resource<constant>
util.func private @w(%a: !stream.resource<*>, %n: index) -> !stream.resource<*> {
  %c0 = arith.constant 0 : index
  %b = stream.async.dispatch @lib::@write(%a[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> %a{%n}
  util.return %b : !stream.resource<*>
}
util.func public @f(%n: index) {
  %c0 = arith.constant 0 : index
  %g = util.global.load @g : !stream.resource<constant>
  %c = stream.async.cast %g : !stream.resource<constant>{%n} -> !stream.resource<*>{%n}
  %d = util.call @w(%c, %n) : (!stream.resource<*>, index) -> !stream.resource<*>
  %e = stream.async.dispatch @lib::@read(%d[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  %view1 = stream.tensor.export %e : tensor<4xf32> in !stream.resource<*>{%n} -> !hal.buffer_view
  util.return
}

// -----
// constant-written-in-execute-region
// LIFETIME: @f %c not constant
util.func public @f(%n: index) {
  %c0 = arith.constant 0 : index
  %k = arith.constant 1 : i32
  %c = stream.async.constant : !stream.resource<*>{%n} = dense<1.0> : tensor<4xf32>
  %r, %t = stream.async.execute with(%c as %in: !stream.resource<*>{%n}) -> %c{%n} {
    %w = stream.async.fill %k, %in[%c0 to %n for %n] : i32 -> %in as !stream.resource<*>{%n}
    stream.yield %w : !stream.resource<*>{%n}
  } => !stream.timepoint
  %a = stream.timepoint.await %t => %r : !stream.resource<*>{%n}
  %e = stream.async.dispatch @lib::@read(%a[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  %view1 = stream.tensor.export %e : tensor<4xf32> in !stream.resource<*>{%n} -> !hal.buffer_view
  util.return
}

// -----
// constant-written-through-subview
// LIFETIME: @f %c not constant
util.func public @f(%n: index) {
  %c0 = arith.constant 0 : index
  %k = arith.constant 1 : i32
  %c = stream.async.constant : !stream.resource<*>{%n} = dense<1.0> : tensor<4xf32>
  %v = stream.resource.subview %c[%c0] : !stream.resource<*>{%n} -> !stream.resource<*>{%n}
  %w = stream.async.fill %k, %v[%c0 to %n for %n] : i32 -> %v as !stream.resource<*>{%n}
  %e = stream.async.dispatch @lib::@read(%w[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  %view1 = stream.tensor.export %e : tensor<4xf32> in !stream.resource<*>{%n} -> !hal.buffer_view
  util.return
}

// -----
// declared-constant-written-through-subview
util.global private @g : !stream.resource<constant>
util.func public @f(%n: index) {
  %c0 = arith.constant 0 : index
  %k = arith.constant 1 : i32
  %g = util.global.load @g : !stream.resource<constant>
  %v = stream.resource.subview %g[%c0] : !stream.resource<constant>{%n} -> !stream.resource<constant>{%n}
  %w = stream.async.fill %k, %v[%c0 to %n for %n] : i32 -> %v as !stream.resource<constant>{%n}
  %e = stream.async.dispatch @lib::@read(%w[%c0 to %n for %n]) : (!stream.resource<constant>{%n}) -> !stream.resource<*>{%n}
  %view1 = stream.tensor.export %e : tensor<4xf32> in !stream.resource<*>{%n} -> !hal.buffer_view
  util.return
}

// -----
// slice-of-constant-global-written
// LIFETIME: @f %w not constant
util.global private @g : !stream.resource<constant>
util.func public @f(%n: index) {
  %c0 = arith.constant 0 : index
  %k = arith.constant 1 : i32
  %g = util.global.load @g : !stream.resource<constant>
  %u = stream.async.cast %g : !stream.resource<constant>{%n} -> !stream.resource<*>{%n}
  %v = stream.async.slice %u[%c0 to %n] : !stream.resource<*>{%n} -> !stream.resource<*>{%n}
  %w = stream.async.fill %k, %v[%c0 to %n for %n] : i32 -> %v as !stream.resource<*>{%n}
  %e = stream.async.dispatch @lib::@read(%w[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  %view1 = stream.tensor.export %e : tensor<4xf32> in !stream.resource<*>{%n} -> !hal.buffer_view
  util.return
}

// -----
// clone-of-constant-written-in-loop
// LIFETIME: @f %u not constant
util.global private @g : !stream.resource<constant>
util.func public @f(%n: index) {
  %c0 = arith.constant 0 : index
  %g = util.global.load @g : !stream.resource<constant>
  %u = stream.async.clone %g : !stream.resource<constant>{%n} -> !stream.resource<*>{%n}
  %r = scf.for %i = %c0 to %n step %n iter_args(%a = %u) -> !stream.resource<*> {
    %w = stream.async.dispatch @lib::@write(%a[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> %a{%n}
    scf.yield %w : !stream.resource<*>
  }
  %e = stream.async.dispatch @lib::@read(%r[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  %view1 = stream.tensor.export %e : tensor<4xf32> in !stream.resource<*>{%n} -> !hal.buffer_view
  util.return
}

// -----
// constant-stored-to-unknown-global-then-written
// LIFETIME: @f %l variable
util.global private mutable @g : !stream.resource<*>
util.initializer {
  %n = arith.constant 16 : index
  %c = stream.async.constant : !stream.resource<*>{%n} = dense<1.0> : tensor<4xf32>
  util.global.store %c, @g : !stream.resource<*>
  util.return
}
util.func public @f(%n: index) {
  %c0 = arith.constant 0 : index
  %l = util.global.load @g : !stream.resource<*>
  %w = stream.async.dispatch @lib::@write(%l[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> %l{%n}
  util.global.store %w, @g : !stream.resource<*>
  util.return
}

// -----
// unknown-global-only-initialized
// LIFETIME: @f %l constant
util.global private @g : !stream.resource<*>
util.initializer {
  %n = arith.constant 16 : index
  %c = stream.async.constant : !stream.resource<*>{%n} = dense<1.0> : tensor<4xf32>
  util.global.store %c, @g : !stream.resource<*>
  util.return
}
util.func public @f(%n: index) {
  %c0 = arith.constant 0 : index
  %l = util.global.load @g : !stream.resource<*>
  %w = stream.async.dispatch @lib::@read(%l[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  %view1 = stream.tensor.export %w : tensor<4xf32> in !stream.resource<*>{%n} -> !hal.buffer_view
  util.return
}

// -----
// unknown-global-initialized-and-exported
util.global private @g : !stream.resource<*>
util.initializer {
  %n = arith.constant 16 : index
  %c = stream.async.constant : !stream.resource<*>{%n} = dense<1.0> : tensor<4xf32>
  util.global.store %c, @g : !stream.resource<*>
  util.return
}
util.func public @f(%n: index) {
  %l = util.global.load @g : !stream.resource<*>
  %view1 = stream.tensor.export %l : tensor<4xf32> in !stream.resource<*>{%n} -> !hal.buffer_view
  util.return
}

// -----
// unknown-global-initialized-and-returned
util.global private @g : !stream.resource<*>
util.initializer {
  %n = arith.constant 16 : index
  %c = stream.async.constant : !stream.resource<*>{%n} = dense<1.0> : tensor<4xf32>
  util.global.store %c, @g : !stream.resource<*>
  util.return
}
util.func public @f(%n: index) -> !stream.resource<*> {
  %l = util.global.load @g : !stream.resource<*>
  util.return %l : !stream.resource<*>
}

// -----
// unknown-global-holds-an-argument
// LIFETIME: @get %l external
util.global private mutable @g : !stream.resource<*>
util.func public @set(%a: !stream.resource<*>) {
  util.global.store %a, @g : !stream.resource<*>
  util.return
}
util.func public @get() -> !stream.resource<*> {
  %l = util.global.load @g : !stream.resource<*>
  util.return %l : !stream.resource<*>
}

// -----
// unknown-global-unused
util.global private mutable @g : !stream.resource<*>
util.global public @h : !stream.resource<*>

// -----
// shared-callee-constant-and-written
// LIFETIME: @f %b not constant
util.global private @g : !stream.resource<constant>
util.func private @id(%a: !stream.resource<*>) -> !stream.resource<*> {
  util.return %a : !stream.resource<*>
}
util.func public @f(%n: index) {
  %c0 = arith.constant 0 : index
  %k = arith.constant 1 : i32
  %g = util.global.load @g : !stream.resource<constant>
  %s = stream.async.cast %g : !stream.resource<constant>{%n} -> !stream.resource<*>{%n}
  %a = util.call @id(%s) : (!stream.resource<*>) -> !stream.resource<*>
  %t = stream.async.splat %k : i32 -> !stream.resource<*>{%n}
  %b = util.call @id(%t) : (!stream.resource<*>) -> !stream.resource<*>
  %d = stream.async.dispatch @lib::@write(%b[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> %b{%n}
  %e = stream.async.dispatch @lib::@read(%d[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  %h = stream.async.dispatch @lib::@read(%a[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  %view1 = stream.tensor.export %e : tensor<4xf32> in !stream.resource<*>{%n} -> !hal.buffer_view
  %view2 = stream.tensor.export %h : tensor<4xf32> in !stream.resource<*>{%n} -> !hal.buffer_view
  util.return
}

// -----
// shared-callee-constant-and-import
// LIFETIME: @f %i external
util.global private @g : !stream.resource<constant>
util.func private @rd(%a: !stream.resource<*>, %n: index) -> !stream.resource<*> {
  %c0 = arith.constant 0 : index
  %d = stream.async.dispatch @lib::@read(%a[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  util.return %d : !stream.resource<*>
}
util.func public @f(%n: index, %v: !hal.buffer_view) {
  %g = util.global.load @g : !stream.resource<constant>
  %s = stream.async.cast %g : !stream.resource<constant>{%n} -> !stream.resource<*>{%n}
  %a = util.call @rd(%s, %n) : (!stream.resource<*>, index) -> !stream.resource<*>
  %i = stream.tensor.import %v : !hal.buffer_view -> tensor<4xf32> in !stream.resource<*>{%n}
  %b = util.call @rd(%i, %n) : (!stream.resource<*>, index) -> !stream.resource<*>
  %view1 = stream.tensor.export %a : tensor<4xf32> in !stream.resource<*>{%n} -> !hal.buffer_view
  %view2 = stream.tensor.export %b : tensor<4xf32> in !stream.resource<*>{%n} -> !hal.buffer_view
  util.return
}

// -----
// shared-callee-result-to-constant-and-variable
util.global private @c : !stream.resource<constant>
util.global private mutable @v : !stream.resource<variable>
util.func private @mk(%n: index) -> !stream.resource<*> {
  %k = arith.constant 1 : i32
  %s = stream.async.splat %k : i32 -> !stream.resource<*>{%n}
  util.return %s : !stream.resource<*>
}
util.initializer {
  %n = arith.constant 16 : index
  %a = util.call @mk(%n) : (index) -> !stream.resource<*>
  %x = stream.async.cast %a : !stream.resource<*>{%n} -> !stream.resource<constant>{%n}
  util.global.store %x, @c : !stream.resource<constant>
  util.return
}
util.func public @f(%n: index) {
  %b = util.call @mk(%n) : (index) -> !stream.resource<*>
  %y = stream.async.cast %b : !stream.resource<*>{%n} -> !stream.resource<variable>{%n}
  util.global.store %y, @v : !stream.resource<variable>
  util.return
}

// -----
// shared-tied-callee
util.global private mutable @v : !stream.resource<variable>
util.func private @w(%a: !stream.resource<*>, %n: index) -> %a {
  %c0 = arith.constant 0 : index
  %b = stream.async.dispatch @lib::@write(%a[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> %a{%n}
  util.return %b : !stream.resource<*>
}
util.func public @f(%n: index, %e: !stream.resource<external>) -> !stream.resource<*> {
  %l = util.global.load @v : !stream.resource<variable>
  %u = stream.async.cast %l : !stream.resource<variable>{%n} -> !stream.resource<*>{%n}
  %a = util.call @w(%u, %n) : (!stream.resource<*>, index) -> %u
  %y = stream.async.cast %a : !stream.resource<*>{%n} -> !stream.resource<variable>{%n}
  util.global.store %y, @v : !stream.resource<variable>
  %x = stream.async.cast %e : !stream.resource<external>{%n} -> !stream.resource<*>{%n}
  %b = util.call @w(%x, %n) : (!stream.resource<*>, index) -> %x
  util.return %b : !stream.resource<*>
}

// -----
// public-called-with-a-constant
// LIFETIME: @p %a external
util.func public @p(%a: !stream.resource<*>, %n: index) -> !stream.resource<*> {
  %c0 = arith.constant 0 : index
  %d = stream.async.dispatch @lib::@read(%a[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  util.return %d : !stream.resource<*>
}
util.func public @f(%n: index) {
  %c = stream.async.constant : !stream.resource<*>{%n} = dense<1.0> : tensor<4xf32>
  %r = util.call @p(%c, %n) : (!stream.resource<*>, index) -> !stream.resource<*>
  util.return
}

// -----
// public-called-from-initializer
// LIFETIME: @p %d external
util.global private @g : !stream.resource<constant>
util.func public @p(%n: index) -> !stream.resource<*> {
  %k = arith.constant 1 : i32
  %d = stream.async.splat %k : i32 -> !stream.resource<*>{%n}
  util.return %d : !stream.resource<*>
}
util.initializer {
  %n = arith.constant 16 : index
  %r = util.call @p(%n) : (index) -> !stream.resource<*>
  %x = stream.async.cast %r : !stream.resource<*>{%n} -> !stream.resource<constant>{%n}
  util.global.store %x, @g : !stream.resource<constant>
  util.return
}

// -----
// public-recursive
// LIFETIME: @p %a external
util.func public @p(%a: !stream.resource<*>, %n: index, %p: i1) -> !stream.resource<*> {
  %r = scf.if %p -> !stream.resource<*> {
    %c = stream.async.constant : !stream.resource<*>{%n} = dense<1.0> : tensor<4xf32>
    %x = util.call @p(%c, %n, %p) : (!stream.resource<*>, index, i1) -> !stream.resource<*>
    scf.yield %x : !stream.resource<*>
  } else {
    scf.yield %a : !stream.resource<*>
  }
  util.return %r : !stream.resource<*>
}

// -----
// public-returns-computed-or-constant-global
// LIFETIME: @f %s not constant
util.global private @g : !stream.resource<constant>
util.func public @f(%n: index, %p: i1, %a: !stream.resource<*>) -> !stream.resource<*> {
  %g = util.global.load @g : !stream.resource<constant>
  %u = stream.async.cast %g : !stream.resource<constant>{%n} -> !stream.resource<*>{%n}
  %s = arith.select %p, %u, %a : !stream.resource<*>
  util.return %s : !stream.resource<*>
}

// -----
// public-returns-fresh-or-constant-global
util.global private @g : !stream.resource<constant>
util.func public @f(%n: index, %p: i1, %a: !stream.resource<*>) -> !stream.resource<*> {
  %c0 = arith.constant 0 : index
  %g = util.global.load @g : !stream.resource<constant>
  %u = stream.async.cast %g : !stream.resource<constant>{%n} -> !stream.resource<*>{%n}
  %d = stream.async.dispatch @lib::@read(%a[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  %s = arith.select %p, %u, %d : !stream.resource<*>
  util.return %s : !stream.resource<*>
}

// -----
// indirect-global
// LIFETIME: @f %l external
util.global private mutable @g : !stream.resource<*>
util.func public @f(%n: index) {
  %c0 = arith.constant 0 : index
  %p = util.global.address @g : !util.ptr<!stream.resource<*>>
  %l = util.global.load.indirect %p : !util.ptr<!stream.resource<*>> -> !stream.resource<*>
  %d = stream.async.dispatch @lib::@read(%l[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  util.global.store.indirect %d, %p : !stream.resource<*> -> !util.ptr<!stream.resource<*>>
  %m = util.global.load @g : !stream.resource<*>
  %e = stream.async.dispatch @lib::@read(%m[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  %view1 = stream.tensor.export %e : tensor<4xf32> in !stream.resource<*>{%n} -> !hal.buffer_view
  util.return
}

// -----
// indirect-global-holds-a-constant
util.global private mutable @g : !stream.resource<*>
util.func public @f(%n: index) {
  %p = util.global.address @g : !util.ptr<!stream.resource<*>>
  %c = stream.async.constant : !stream.resource<*>{%n} = dense<1.0> : tensor<4xf32>
  util.global.store.indirect %c, %p : !stream.resource<*> -> !util.ptr<!stream.resource<*>>
  util.return
}

// -----
// indirect-variable
// LIFETIME: @f %l variable
util.global private mutable @g : !stream.resource<variable>
util.func public @f(%n: index) {
  %c0 = arith.constant 0 : index
  %p = util.global.address @g : !util.ptr<!stream.resource<variable>>
  %l = util.global.load.indirect %p : !util.ptr<!stream.resource<variable>> -> !stream.resource<variable>
  %u = stream.async.cast %l : !stream.resource<variable>{%n} -> !stream.resource<*>{%n}
  %d = stream.async.dispatch @lib::@write(%u[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> %u{%n}
  %v = stream.async.cast %d : !stream.resource<*>{%n} -> !stream.resource<variable>{%n}
  util.global.store.indirect %v, %p : !stream.resource<variable> -> !util.ptr<!stream.resource<variable>>
  util.return
}

// -----
// global-of-pointer-type
util.global private mutable @g : !stream.resource<*>
util.global private mutable @p : !util.ptr<!stream.resource<*>>
util.func private @get(%p: !util.ptr<!stream.resource<*>>) -> !stream.resource<*> {
  %l = util.global.load.indirect %p : !util.ptr<!stream.resource<*>> -> !stream.resource<*>
  util.return %l : !stream.resource<*>
}
util.func public @f(%n: index) -> !stream.resource<*> {
  %p = util.global.address @g : !util.ptr<!stream.resource<*>>
  util.global.store %p, @p : !util.ptr<!stream.resource<*>>
  %r = util.call @get(%p) : (!util.ptr<!stream.resource<*>>) -> !stream.resource<*>
  util.return %r : !stream.resource<*>
}

// -----
// func-dialect
// LIFETIME: @h %s transient
func.func private @h(%n: index) -> !stream.resource<*> {
  %c0 = arith.constant 0 : index
  %k = arith.constant 1 : i32
  %s = stream.async.splat %k : i32 -> !stream.resource<*>{%n}
  %d = stream.async.dispatch @lib::@read(%s[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  return %d : !stream.resource<*>
}
func.func @f(%n: index) -> !stream.resource<*> {
  %r = call @h(%n) : (index) -> !stream.resource<*>
  return %r : !stream.resource<*>
}

// -----
// func-indirect-call
// LIFETIME: @h %a external
func.func private @h(%a: !stream.resource<*>) -> !stream.resource<*> {
  return %a : !stream.resource<*>
}
func.func @f(%n: index) {
  %c = stream.async.constant : !stream.resource<*>{%n} = dense<1.0> : tensor<4xf32>
  %p = constant @h : (!stream.resource<*>) -> !stream.resource<*>
  %r = call_indirect %p(%c) : (!stream.resource<*>) -> !stream.resource<*>
  return
}

// -----
// declaration
// LIFETIME: @f %s external
util.func private @ext(%a: !stream.resource<*>) -> !stream.resource<*>
util.func private @unused(%a: !stream.resource<*>) -> !stream.resource<*>
util.func public @f(%n: index) {
  %k = arith.constant 1 : i32
  %s = stream.async.splat %k : i32 -> !stream.resource<*>{%n}
  %r = util.call @ext(%s) : (!stream.resource<*>) -> !stream.resource<*>
  util.return
}

// -----
// cf-switch
// LIFETIME: @f %b external
// LIFETIME: @f %t transient
util.func public @f(%n: index, %i: i32) -> !stream.resource<*> {
  %c0 = arith.constant 0 : index
  %k = arith.constant 1 : i32
  %a = stream.async.splat %k : i32 -> !stream.resource<*>{%n}
  %b = stream.async.splat %k : i32 -> !stream.resource<*>{%n}
  %t = stream.async.splat %k : i32 -> !stream.resource<*>{%n}
  cf.switch %i : i32, [default: ^x(%a : !stream.resource<*>), 0: ^y(%t, %n : !stream.resource<*>, index), 1: ^x(%b : !stream.resource<*>), 2: ^z]
^y(%u: !stream.resource<*>, %m: index):
  %d = stream.async.dispatch @lib::@read(%u[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  cf.br ^x(%d : !stream.resource<*>)
^z:
  cf.br ^y(%t, %n : !stream.resource<*>, index)
^x(%r: !stream.resource<*>):
  util.return %r : !stream.resource<*>
}

// -----
// same-value-on-both-edges
util.global private @g : !stream.resource<constant>
util.func public @f(%n: index, %p: i1) -> !stream.resource<*> {
  %c0 = arith.constant 0 : index
  %k = arith.constant 1 : i32
  %g = util.global.load @g : !stream.resource<constant>
  %u = stream.async.cast %g : !stream.resource<constant>{%n} -> !stream.resource<*>{%n}
  cf.cond_br %p, ^a(%u : !stream.resource<*>), ^b(%u : !stream.resource<*>)
^a(%x: !stream.resource<*>):
  %w = stream.async.fill %k, %x[%c0 to %n for %n] : i32 -> %x as !stream.resource<*>{%n}
  util.return %w : !stream.resource<*>
^b(%y: !stream.resource<*>):
  %d = stream.async.dispatch @lib::@read(%y[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  util.return %d : !stream.resource<*>
}

// -----
// execute-region-with-blocks
// LIFETIME: @f %a external
// LIFETIME: @f %t transient
util.func public @f(%n: index, %p: i1) -> !stream.resource<*> {
  %c0 = arith.constant 0 : index
  %k = arith.constant 1 : i32
  %r = scf.execute_region -> !stream.resource<*> {
    %a = stream.async.splat %k : i32 -> !stream.resource<*>{%n}
    cf.cond_br %p, ^a, ^b
  ^a:
    scf.yield %a : !stream.resource<*>
  ^b:
    %t = stream.async.splat %k : i32 -> !stream.resource<*>{%n}
    %d = stream.async.dispatch @lib::@read(%t[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
    scf.yield %d : !stream.resource<*>
  }
  util.return %r : !stream.resource<*>
}

// -----
// unreachable-blocks
// LIFETIME: @f %a external
util.func public @f(%n: index) -> !stream.resource<*> {
  %c0 = arith.constant 0 : index
  %k = arith.constant 1 : i32
  %a = stream.async.splat %k : i32 -> !stream.resource<*>{%n}
  util.return %a : !stream.resource<*>
^dead(%x: !stream.resource<*>):
  %y = stream.async.fill %k, %x[%c0 to %n for %n] : i32 -> %x as !stream.resource<*>{%n}
  cf.br ^dead(%y : !stream.resource<*>)
^dead2:
  %p = stream.async.cast %q : !stream.resource<*>{%n} -> !stream.resource<*>{%n}
  %q = stream.async.cast %p : !stream.resource<*>{%n} -> !stream.resource<*>{%n}
  %z = stream.async.dispatch @lib::@read(%q[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  util.return %z : !stream.resource<*>
}

// -----
// unreachable-cast-of-itself
util.func public @f(%n: index) {
  %c0 = arith.constant 0 : index
  util.return
^dead2:
  %p = stream.async.cast %p : !stream.resource<*>{%n} -> !stream.resource<*>{%n}
  %z = stream.async.dispatch @lib::@read(%p[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  %q = stream.async.clone %q : !stream.resource<*>{%n} -> !stream.resource<*>{%n}
  %y = stream.async.dispatch @lib::@read(%q[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  util.return
}

// -----
// nested-modules
// LIFETIME: @f %a external
// LIFETIME: @g %b transient
module @a {
  util.global private mutable @s : !stream.resource<*>
  util.func private @h(%x: !stream.resource<*>) -> !stream.resource<*> {
    util.return %x : !stream.resource<*>
  }
  util.func public @f(%n: index) -> !stream.resource<*> {
    %k = arith.constant 1 : i32
    %a = stream.async.splat %k : i32 -> !stream.resource<*>{%n}
    %r = util.call @h(%a) : (!stream.resource<*>) -> !stream.resource<*>
    util.global.store %r, @s : !stream.resource<*>
    util.return %r : !stream.resource<*>
  }
}
module @b {
  util.global private mutable @s : !stream.resource<*>
  util.func private @h(%x: !stream.resource<*>) -> !stream.resource<*> {
    util.return %x : !stream.resource<*>
  }
  util.func public @g(%n: index) {
    %c0 = arith.constant 0 : index
    %k = arith.constant 1 : i32
    %b = stream.async.splat %k : i32 -> !stream.resource<*>{%n}
    %r = util.call @h(%b) : (!stream.resource<*>) -> !stream.resource<*>
    %d = stream.async.dispatch @lib::@read(%r[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
    util.global.store %d, @s : !stream.resource<*>
    util.return
  }
}

// -----
// no-return
util.func private @spin(%a: !stream.resource<*>) -> !stream.resource<*> {
  cf.br ^l
^l:
  cf.br ^l
}
util.func public @never() -> !stream.resource<*> {
  util.unreachable "no"
}
util.func public @f(%n: index) -> !stream.resource<*> {
  %k = arith.constant 1 : i32
  %s = stream.async.splat %k : i32 -> !stream.resource<*>{%n}
  %r = util.call @spin(%s) : (!stream.resource<*>) -> !stream.resource<*>
  util.return %r : !stream.resource<*>
}

// -----
// uncalled-private
util.func private @h(%a: !stream.resource<*>, %b: !stream.resource<*>) -> (!stream.resource<*>, !stream.resource<*>) {
  util.return %b, %a : !stream.resource<*>, !stream.resource<*>
}

// -----
// loop-swaps-constant-and-scratch
// LIFETIME: @f %c not constant
util.func public @f(%n: index) {
  %c0 = arith.constant 0 : index
  %k = arith.constant 1 : i32
  %c = stream.async.constant : !stream.resource<*>{%n} = dense<1.0> : tensor<4xf32>
  %s = stream.async.splat %k : i32 -> !stream.resource<*>{%n}
  %r:2 = scf.for %i = %c0 to %n step %n iter_args(%a = %c, %b = %s) -> (!stream.resource<*>, !stream.resource<*>) {
    %w = stream.async.dispatch @lib::@write(%b[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> %b{%n}
    scf.yield %w, %a : !stream.resource<*>, !stream.resource<*>
  }
  %e = stream.async.dispatch @lib::@read(%r#0[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  %view1 = stream.tensor.export %e : tensor<4xf32> in !stream.resource<*>{%n} -> !hal.buffer_view
  util.return
}

// -----
// loop-starts-from-constant-global
util.global private @g : !stream.resource<constant>
util.func public @f(%n: index) {
  %c0 = arith.constant 0 : index
  %g = util.global.load @g : !stream.resource<constant>
  %u = stream.async.clone %g : !stream.resource<constant>{%n} -> !stream.resource<*>{%n}
  %r = scf.for %i = %c0 to %n step %n iter_args(%a = %u) -> !stream.resource<*> {
    %w = stream.async.dispatch @lib::@read(%a[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
    scf.yield %w : !stream.resource<*>
  }
  %view1 = stream.tensor.export %r : tensor<4xf32> in !stream.resource<*>{%n} -> !hal.buffer_view
  util.return
}

// -----
// import-stored-to-constant-global
// LIFETIME: @f %i external
util.global private mutable @g : !stream.resource<constant>
util.func public @f(%n: index, %v: !hal.buffer_view) {
  %i = stream.tensor.import %v : !hal.buffer_view -> tensor<4xf32> in !stream.resource<*>{%n}
  %c = stream.async.cast %i : !stream.resource<*>{%n} -> !stream.resource<constant>{%n}
  util.global.store %c, @g : !stream.resource<constant>
  util.return
}

// -----
// initializer-helper-builds-a-constant
util.global private @g : !stream.resource<constant>
util.func private @build(%n: index) -> !stream.resource<*> {
  %c0 = arith.constant 0 : index
  %k = arith.constant 1 : i32
  %s = stream.async.splat %k : i32 -> !stream.resource<*>{%n}
  %w = stream.async.fill %k, %s[%c0 to %n for %n] : i32 -> %s as !stream.resource<*>{%n}
  util.return %w : !stream.resource<*>
}
util.initializer {
  %n = arith.constant 16 : index
  %r = util.call @build(%n) : (index) -> !stream.resource<*>
  %c = stream.async.cast %r : !stream.resource<*>{%n} -> !stream.resource<constant>{%n}
  util.global.store %c, @g : !stream.resource<constant>
  util.return
}

// -----
// initializer-writes-loaded-constant
util.global private @a : !stream.resource<constant>
util.global private @b : !stream.resource<constant>
util.initializer {
  %n = arith.constant 16 : index
  %c0 = arith.constant 0 : index
  %k = arith.constant 1 : i32
  %l = util.global.load @a : !stream.resource<constant>
  %u = stream.async.clone %l : !stream.resource<constant>{%n} -> !stream.resource<*>{%n}
  %w = stream.async.fill %k, %u[%c0 to %n for %n] : i32 -> %u as !stream.resource<*>{%n}
  %c = stream.async.clone %w : !stream.resource<*>{%n} -> !stream.resource<constant>{%n}
  util.global.store %c, @b : !stream.resource<constant>
  util.return
}

// -----
// declared-constant-written-then-returned
util.global private @g : !stream.resource<constant>
util.func public @f(%n: index) -> !stream.resource<constant> {
  %c0 = arith.constant 0 : index
  %k = arith.constant 1 : i32
  %g = util.global.load @g : !stream.resource<constant>
  %w = stream.async.fill %k, %g[%c0 to %n for %n] : i32 -> %g as !stream.resource<constant>{%n}
  util.return %w : !stream.resource<constant>
}

// -----
// declared-constant-written-then-selected
util.global private mutable @g : !stream.resource<constant>
util.func public @f(%n: index, %p: i1) {
  %c0 = arith.constant 0 : index
  %k = arith.constant 1 : i32
  %g = util.global.load @g : !stream.resource<constant>
  %w = stream.async.fill %k, %g[%c0 to %n for %n] : i32 -> %g as !stream.resource<constant>{%n}
  %s = arith.select %p, %g, %w : !stream.resource<constant>
  %v = stream.async.slice %w[%c0 to %n] : !stream.resource<constant>{%n} -> !stream.resource<constant>{%n}
  util.global.store %s, @g : !stream.resource<constant>
  util.global.store %v, @g : !stream.resource<constant>
  %view1 = stream.tensor.export %w : tensor<4xf32> in !stream.resource<constant>{%n} -> !hal.buffer_view
  util.return
}

// -----
// awaited-staging-is-cast-and-passed
util.func private @g(%x: !stream.resource<external>) {
  util.return
}
util.func private @f(%h: !stream.resource<staging>, %n: index, %t: !stream.timepoint) {
  %c0 = arith.constant 0 : index
  %r = "stream.timepoint.await"(%h, %n, %t) <{operandSegmentSizes = array<i32: 1, 1, 1>}> : (!stream.resource<staging>, index, !stream.timepoint) -> !stream.resource<*>
  %c = stream.async.cast %r : !stream.resource<*>{%n} -> !stream.resource<*>{%n}
  %d = stream.async.dispatch @lib::@read(%c[%c0 to %n for %n]) : (!stream.resource<*>{%n}) -> !stream.resource<*>{%n}
  %e = stream.async.cast %r : !stream.resource<*>{%n} -> !stream.resource<external>{%n}
  util.call @g(%e) : (!stream.resource<external>) -> ()
  util.return
}

// -----
// readback-of-a-constant
// LIFETIME: @f %c constant
util.func public @f(%n: index) -> i32 {
  %c0 = arith.constant 0 : index
  %c = stream.async.constant : !stream.resource<*>{%n} = dense<1.0> : tensor<4xf32>
  %s = stream.async.transfer %c : !stream.resource<*>{%n} -> !stream.resource<staging>{%n}
  %x = stream.async.load %s[%c0] : !stream.resource<staging>{%n} -> i32
  util.return %x : i32
}
