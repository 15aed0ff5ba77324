/* The operators on numbers, which _operators.py names. Their results are those of Soufflé on x86: integers wrap around,
 * and a float that no integer can hold becomes the least one. A comparison gives 1 or 0. */

#include <math.h>

#include "core.h"

/* The operands of row `i`: as they are, signed, and as floats. */
#define U(n) in[n][i]
#define S(n) ((signed_word)in[n][i])
#define F(n) as_real(in[n][i])
#define SHIFT (U(1) & (WORD_BITS - 1))

void reject_operand(const Operation *operation, word operand) {
  Engine *engine = operation->engine;
  if (!__atomic_exchange_n(&engine->culprit, operation, __ATOMIC_RELAXED)) engine->operand = operand;
  fail(BAD_OPERAND);
}

word apply_to_pair(const Operation *operation, word left, word right) {
  word result;
  operation->apply(operation, (const word *[]){&left, &right}, &result, 1);
  return result;
}

void operator_python(const Operation *operation, Columns in, word *restrict out, size_t count) {
  call_python(operation->engine, operation->function, in, out, count);
}

static word divisor(const Operation *operation, word dividend, word cell) {
  if (!cell) reject_operand(operation, dividend);
  return cell;
}

static word to_signed(double number) {
  return number >= -(double)SIGN_BIT && number < (double)SIGN_BIT ? (word)(signed_word)number : SIGN_BIT;
}

static word to_unsigned(double number) {
  if (!isfinite(number)) return 0;
  word size = (word)fmod(fabs(number), 2 * (double)SIGN_BIT);
  return number < 0 ? -size : size;
}

OPERATOR(add, U(0) + U(1))
OPERATOR(subtract, U(0) - U(1))
OPERATOR(multiply, U(0) * U(1))
OPERATOR(negate, -U(0))
/* The processor traps on the least number divided by -1. */
OPERATOR(divide_signed, S(1) == -1 ? -U(0) : (word)(S(0) / (signed_word)divisor(operation, U(0), U(1))))
OPERATOR(remainder_signed, S(1) == -1 ? 0 : S(0) % (signed_word)divisor(operation, U(0), U(1)))
OPERATOR(divide_unsigned, U(0) / divisor(operation, U(0), U(1)))
OPERATOR(remainder_unsigned, U(0) % divisor(operation, U(0), U(1)))
OPERATOR(power_signed, to_signed(pow((double)S(0), (double)S(1))))
OPERATOR(power_unsigned, to_unsigned(pow((double)U(0), (double)U(1))))

OPERATOR(add_float, as_word(F(0) + F(1)))
OPERATOR(subtract_float, as_word(F(0) - F(1)))
OPERATOR(multiply_float, as_word(F(0) * F(1)))
OPERATOR(divide_float, as_word(F(0) / F(1)))
OPERATOR(negate_float, U(0) ^ SIGN_BIT)
OPERATOR(power_float, as_word((real)pow(F(0), F(1))))

OPERATOR(bit_and, U(0) & U(1))
OPERATOR(bit_or, U(0) | U(1))
OPERATOR(bit_xor, U(0) ^ U(1))
OPERATOR(bit_not, ~U(0))
OPERATOR(shift_left, U(0) << SHIFT)
OPERATOR(shift_right_signed, S(0) >> SHIFT)
OPERATOR(shift_right_unsigned, U(0) >> SHIFT)
OPERATOR(logical_and, U(0) && U(1))
OPERATOR(logical_or, U(0) || U(1))
OPERATOR(logical_xor, !U(0) != !U(1))
OPERATOR(logical_not, !U(0))

OPERATOR(min_signed, S(1) < S(0) ? U(1) : U(0))
OPERATOR(max_signed, S(1) > S(0) ? U(1) : U(0))
OPERATOR(min_unsigned, U(1) < U(0) ? U(1) : U(0))
OPERATOR(max_unsigned, U(1) > U(0) ? U(1) : U(0))
OPERATOR(min_float, F(1) < F(0) ? U(1) : U(0))
OPERATOR(max_float, F(1) > F(0) ? U(1) : U(0))
/* For aggregates and lattices, whose result must not depend on the order: any number beats a NaN, and -0 is below 0. */
OPERATOR(min_of_floats, sort_key(FLOAT, U(1)) < sort_key(FLOAT, U(0)) ? U(1) : U(0))
OPERATOR(max_of_floats, sort_key(FLOAT, U(1) ^ SIGN_BIT) < sort_key(FLOAT, U(0) ^ SIGN_BIT) ? U(1) : U(0))

OPERATOR(equal, U(0) == U(1))
OPERATOR(unequal, U(0) != U(1))
OPERATOR(equal_float, F(0) == F(1))
OPERATOR(unequal_float, F(0) != F(1))

#define ORDERINGS(kind, VALUE)                     \
  OPERATOR(less_##kind, VALUE(0) < VALUE(1))       \
  OPERATOR(at_most_##kind, VALUE(0) <= VALUE(1))   \
  OPERATOR(greater_##kind, VALUE(0) > VALUE(1))    \
  OPERATOR(at_least_##kind, VALUE(0) >= VALUE(1))
ORDERINGS(signed, S)
ORDERINGS(unsigned, U)
ORDERINGS(float, F)

OPERATOR(same_bits, U(0))
OPERATOR(signed_to_float, as_word((real)S(0)))
OPERATOR(unsigned_to_float, as_word((real)U(0)))
OPERATOR(float_to_signed, to_signed(F(0)))
OPERATOR(float_to_unsigned, to_unsigned(F(0)))
OPERATOR(round, operation->engine->round)

/* Whether the first half of the operands differs from the second. */
static bool differ(size_t half, Columns in, size_t i) {
  for (size_t c = 0; c < half; c++)
    if (U(c) != U(half + c)) return true;
  return false;
}

OPERATOR(rows_differ, differ(operation->arity / 2, in, i))

/* Whether `range(start, stop, step)` has `value`. All but the step are sort keys. */
static bool is_in_range(word value, word start, word stop, word step, bool descends) {
  if (!step) return value == start && start != stop;
  if (descends) return stop < value && value <= start && (start - value) % -step == 0;
  return start <= value && value < stop && (value - start) % step == 0;
}

static bool range_has(const Operation *operation, Columns in, size_t i, size_t kind) {
  word start = sort_key(kind, U(1)), stop = sort_key(kind, U(2));
  bool has_step = operation->arity == 4, descends = has_step ? kind == SIGNED && S(3) < 0 : stop < start;
  return is_in_range(sort_key(kind, U(0)), start, stop, has_step ? U(3) : descends ? (word)-1 : 1, descends);
}

OPERATOR(in_range_signed, range_has(operation, in, i, SIGNED))
OPERATOR(in_range_unsigned, range_has(operation, in, i, UNSIGNED))
