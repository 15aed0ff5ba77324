/* Interned strings. Each distinct string is stored once and numbered in the order of its first appearance.
 * The hash table is like that of a table's rows: see table.c. */

#include "core.h"

static uint32_t hash_text(Text text) {
  uint64_t hash = text.length, piece;
  size_t at = 0;
  for (; at + 8 <= text.length; at += 8) {
    memcpy(&piece, text.bytes + at, 8);
    hash = hash_more(hash, piece);
  }
  for (piece = 0; at < text.length; at++) piece = piece << 8 | (uint8_t)text.bytes[at];
  return hash_end(hash_more(hash, piece));
}

static void grow_slots(Symbols *symbols) {
  size_t bits = symbols->slots ? symbols->slot_bits + 1 : 6, mask = ((size_t)1 << bits) - 1;
  if (bits > 31) fail(TABLE_IS_FULL);
  uint32_t *slots = allocate(symbols->engine, sizeof *slots << bits);
  for (size_t symbol = 0; symbol < symbols->count; symbol++) {
    size_t at = symbols->hashes[symbol] >> (32 - bits);
    while (slots[at]) at = (at + 1) & mask;
    slots[at] = symbols->hashes[symbol] << bits | (uint32_t)(symbol + 1);
  }
  release(symbols->engine, symbols->slots);
  symbols->slots = slots;
  symbols->slot_bits = bits;
}

/* Room to build a string in, after the last symbol. This may move the text of every symbol. */
char *symbols_draft(Symbols *symbols, size_t length) {
  Engine *engine = symbols->engine;
  symbols->starts = reserve(engine, symbols->starts, (symbols->count + 2) * sizeof(size_t));
  symbols->hashes = reserve(engine, symbols->hashes, (symbols->count + 1) * sizeof(uint32_t));
  symbols->starts[0] = 0;
  symbols->text = reserve(engine, symbols->text, symbols->starts[symbols->count] + length);
  return symbols->text + symbols->starts[symbols->count];
}

/* The symbol for the first `length` bytes of the draft. */
word symbols_intern_draft(Symbols *symbols, size_t length) {
  if (symbols->count * 2 + 1 >= (size_t)1 << symbols->slot_bits) grow_slots(symbols);
  Text draft = {symbols->text + symbols->starts[symbols->count], length};
  size_t bits = symbols->slot_bits;
  uint32_t hash = hash_text(draft), mask = (1u << bits) - 1, tag = hash << bits, at = hash >> (32 - bits);
  for (uint32_t slot; (slot = symbols->slots[at]); at = (at + 1) & mask)
    if ((slot & ~mask) == tag && !compare_texts(draft, symbol_text(symbols, (slot & mask) - 1)))
      return (slot & mask) - 1;
  size_t symbol = symbols->count++;
  symbols->slots[at] = tag | (uint32_t)(symbol + 1);
  symbols->hashes[symbol] = hash;
  symbols->starts[symbol + 1] = symbols->starts[symbol] + length;
  return (word)symbol;
}

/* `text` must not lie in `symbols`. */
word symbols_intern(Symbols *symbols, Text text) {
  memcpy(symbols_draft(symbols, text.length), text.bytes, text.length);
  return symbols_intern_draft(symbols, text.length);
}

int compare_texts(Text left, Text right) {
  int order = memcmp(left.bytes, right.bytes, LESSER(left.length, right.length));
  return order ? order : (left.length > right.length) - (left.length < right.length);
}

void symbols_release(Symbols *symbols) {
  void *blocks[] = {symbols->text, symbols->starts, symbols->hashes, symbols->slots};
  for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) release(symbols->engine, blocks[i]);
  *symbols = (Symbols){.engine = symbols->engine};
}
