/* The operators on symbols, which are strings of bytes. */

#include "core.h"

#define SYMBOLS (operation->engine->symbols)
#define TEXT(n) operand(operation, in[n][i])
#define LONG_TEXT 256
#define BYTES_PER_WORK 8

static Text operand(const Operation *operation, word symbol) {
  Text text = symbol_text(SYMBOLS, symbol);
  if (text.length > LONG_TEXT) charge(operation->engine, text.length / BYTES_PER_WORK);
  return text;
}

static word concatenate(const Operation *operation, Columns in, size_t i) {
  size_t length = 0;
  for (size_t c = 0; c < operation->arity; c++) length += TEXT(c).length;
  char *end = symbols_draft(SYMBOLS, length);
  for (size_t c = 0; c < operation->arity; c++) {
    Text piece = symbol_text(SYMBOLS, in[c][i]);
    memcpy(end, piece.bytes, piece.length);
    end += piece.length;
  }
  return symbols_intern_draft(SYMBOLS, length);
}

/* A start outside the symbol gives nothing, and a negative length gives all the rest. */
static word substring(const Operation *operation, word symbol, word start, word length) {
  size_t whole = symbol_text(SYMBOLS, symbol).length, from = start < SIGN_BIT ? LESSER(start, whole) : whole;
  size_t taken = length < SIGN_BIT ? LESSER(length, whole - from) : whole - from;
  if (taken > LONG_TEXT) charge(operation->engine, taken / BYTES_PER_WORK);
  char *draft = symbols_draft(SYMBOLS, taken);
  memcpy(draft, symbol_text(SYMBOLS, symbol).bytes + from, taken);
  return symbols_intern_draft(SYMBOLS, taken);
}

static bool contains(Text part, Text whole) {
  return !part.length || memmem(whole.bytes, whole.length, part.bytes, part.length);
}

/* As in C, space may come before the number and anything after it. */
static word to_integer(const Operation *operation, word symbol, bool is_signed) {
  Text text = symbol_text(SYMBOLS, symbol);
  while (text.length && (*text.bytes == ' ' || (*text.bytes >= '\t' && *text.bytes <= '\r')))
    text = (Text){text.bytes + 1, text.length - 1};
  word number = 0;
  if (!parse_integer(text, is_signed, &number)) reject_operand(operation, symbol);
  return number;
}

static word to_symbol(const Operation *operation, word number, bool is_signed) {
  return symbols_intern_draft(SYMBOLS, format_integer(symbols_draft(SYMBOLS, MAX_NUMERAL), number, is_signed));
}

OPERATOR(concatenate, concatenate(operation, in, i))
OPERATOR(substring, substring(operation, in[0][i], in[1][i], in[2][i]))
OPERATOR(length, symbol_text(SYMBOLS, in[0][i]).length)
OPERATOR(contains, contains(TEXT(0), TEXT(1)))
OPERATOR(lacks, !contains(TEXT(0), TEXT(1)))
OPERATOR(less_symbol, compare_texts(TEXT(0), TEXT(1)) < 0)
OPERATOR(at_most_symbol, compare_texts(TEXT(0), TEXT(1)) <= 0)
OPERATOR(greater_symbol, compare_texts(TEXT(0), TEXT(1)) > 0)
OPERATOR(at_least_symbol, compare_texts(TEXT(0), TEXT(1)) >= 0)
OPERATOR(min_symbol, in[compare_texts(TEXT(1), TEXT(0)) < 0][i])
OPERATOR(max_symbol, in[compare_texts(TEXT(1), TEXT(0)) > 0][i])
OPERATOR(symbol_to_signed, to_integer(operation, in[0][i], true))
OPERATOR(symbol_to_unsigned, to_integer(operation, in[0][i], false))
OPERATOR(signed_to_symbol, to_symbol(operation, in[0][i], true))
OPERATOR(unsigned_to_symbol, to_symbol(operation, in[0][i], false))
