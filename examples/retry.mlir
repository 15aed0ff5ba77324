func.func @main(%again: i1) {
  %false = arith.constant false
  cf.br ^loop(%false : i1)
^loop(%failed: i1):
  cf.cond_br %failed, ^recover, ^work
^recover:
  %true = arith.constant true
  cf.br ^loop(%true : i1)
^work:
  cf.cond_br %again, ^loop(%failed : i1), ^exit
^exit:
  return
}
