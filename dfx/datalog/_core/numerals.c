/* Integers to and from text. */

#include "core.h"

static unsigned digit_value(char character) {
  if (character >= '0' && character <= '9') return (unsigned)(character - '0');
  character |= 0x20; /* to lower case */
  return character >= 'a' && character <= 'f' ? (unsigned)(character - 'a' + 10) : 16;
}

/* Reads the decimal, `0x` or `0b` integer that `text` starts with. Gives its length, or 0 if none fits. */
size_t parse_integer(Text text, bool is_signed, word *number) {
  const char *at = text.bytes, *end = at + text.length;
  bool is_negative = at < end && *at == '-';
  if (at < end && (*at == '-' || *at == '+')) at++;
  unsigned radix = 10;
  if (end - at > 2 && at[0] == '0' && (at[1] == 'x' || at[1] == 'b')) {
    unsigned prefixed = at[1] == 'x' ? 16 : 2;
    if (digit_value(at[2]) < prefixed) radix = prefixed, at += 2;
  }
  const char *digits = at;
  word size = 0;
  for (unsigned digit; at < end && (digit = digit_value(*at)) < radix; at++)
    if (__builtin_mul_overflow(size, radix, &size) || __builtin_add_overflow(size, digit, &size)) return 0;
  word largest = is_signed ? SIGN_BIT - !is_negative : is_negative ? 0 : (word)-1;
  if (at == digits || size > largest) return 0;
  *number = is_negative ? -size : size;
  return (size_t)(at - text.bytes);
}

/* Writes `number` in decimal, and gives the length. */
size_t format_integer(char *out, word number, bool is_signed) {
  char reversed[MAX_NUMERAL];
  size_t digits = 0, length = 0;
  if (is_signed && number >= SIGN_BIT) {
    out[length++] = '-';
    number = -number;
  }
  do reversed[digits++] = (char)('0' + number % 10);
  while (number /= 10);
  while (digits) out[length++] = reversed[--digits];
  return length;
}
