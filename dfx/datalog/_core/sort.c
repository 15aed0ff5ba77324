/* Sorts rows, by a stable radix sort on each column from the last to the first. */

#include <stdlib.h>

#include "core.h"

#define FEW_PAIRS 48

/* A word whose unsigned order is the order of the number. The NaNs come last. */
word sort_key(size_t kind, word cell) {
  if (kind != FLOAT) return kind == SIGNED ? cell ^ SIGN_BIT : cell;
  if (as_real(cell) != as_real(cell)) return (word)-1 - (cell >= SIGN_BIT);
  return cell >= SIGN_BIT ? ~cell : cell | SIGN_BIT;
}

static void insertion_sort(Pair *pairs, size_t count) {
  for (size_t i = 1; i < count; i++) {
    Pair moved = pairs[i];
    size_t at = i;
    for (; at && pairs[at - 1].key > moved.key; at--) pairs[at] = pairs[at - 1];
    pairs[at] = moved;
  }
}

/* A stable sort by the keys. `spare` has room for as many pairs. */
void sort_pairs(Pair *pairs, Pair *spare, size_t count) {
  if (count <= FEW_PAIRS) {
    insertion_sort(pairs, count);
    return;
  }
  word varying = 0;
  for (size_t i = 0; i < count; i++) varying |= pairs[i].key ^ pairs[0].key;
  Pair *from = pairs, *to = spare;
  for (size_t shift = 0; shift < WORD_BITS; shift += 8) {
    if (!(varying >> shift & 255)) continue;
    size_t starts[257] = {0};
    for (size_t i = 0; i < count; i++) starts[(from[i].key >> shift & 255) + 1]++;
    for (size_t digit = 1; digit < 256; digit++) starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++) to[starts[from[i].key >> shift & 255]++] = from[i];
    Pair *sorted = to;
    to = from;
    from = sorted;
  }
  if (from != pairs) memcpy(pairs, from, count * sizeof(Pair));
}

typedef struct {
  Text text;
  size_t place;
} Spelling;

static int compare_spellings(const void *left, const void *right) {
  return compare_texts(((const Spelling *)left)->text, ((const Spelling *)right)->text);
}

static void rank_symbols(const Table *symbols, word *ranks) {
  Spelling *spellings = allocate(symbols->engine, symbols->count * sizeof(Spelling));
  for (size_t i = 0; i < symbols->count; i++)
    spellings[i] = (Spelling){symbol_text(symbols->engine->symbols, symbols->cells[i]), i};
  qsort(spellings, symbols->count, sizeof(Spelling), compare_spellings);
  for (size_t rank = 0; rank < symbols->count; rank++) ranks[spellings[rank].place] = (word)rank;
  release(symbols->engine, spellings);
}

typedef struct {
  Pair *pairs;
  size_t count;
  Table distinct;
  word *ranks;
} Sort;

/* Replaces each key by its rank among the distinct keys. Symbols are ranked by their bytes, and the rest by Python. */
static void rank_keys(Sort *sort, const Format *format) {
  Table *distinct = &sort->distinct;
  table_clear(distinct);
  for (size_t first = 0; first < sort->count; first += BATCH) {
    word keys[BATCH];
    uint32_t places[BATCH];
    size_t count = LESSER(BATCH, sort->count - first);
    for (size_t i = 0; i < count; i++) keys[i] = sort->pairs[first + i].key;
    table_insert(distinct, (const word *[]){keys}, count, places);
    for (size_t i = 0; i < count; i++) sort->pairs[first + i].key = places[i];
  }
  sort->ranks = reserve(distinct->engine, sort->ranks, distinct->count * sizeof(word));
  if (format->kind == SYMBOL)
    rank_symbols(distinct, sort->ranks);
  else
    call_python(distinct->engine, format->function, (const word *[]){distinct->cells}, sort->ranks, distinct->count);
  for (size_t i = 0; i < sort->count; i++) sort->pairs[i].key = sort->ranks[sort->pairs[i].key];
}

static void sort_by_columns(Sort *sort, const Table *table, const Format *formats, uint32_t *order) {
  Pair *pairs = sort->pairs;
  for (size_t row = 0; row < table->count; row++)
    if (!is_dead(table, row)) pairs[sort->count++].row = (uint32_t)row;
  for (size_t c = table->arity; sort->count > 1 && c--;) {
    for (size_t i = 0; i < sort->count; i++)
      pairs[i].key = sort_key(formats[c].kind, row_cells(table, pairs[i].row)[c]);
    if (formats[c].kind >= SYMBOL) rank_keys(sort, formats + c);
    sort_pairs(pairs, pairs + sort->count, sort->count);
    charge(table->engine, sort->count);
  }
  for (size_t i = 0; i < sort->count; i++) order[i] = pairs[i].row;
}

static int attempt_to_sort(Sort *sort, const Table *table, const Format *formats, uint32_t *order) {
  ATTEMPT(sort_by_columns(sort, table, formats, order));
}

/* Fills `order` with the numbers of the live rows, least row first. */
void sort_rows(const Table *table, const Format *formats, uint32_t *order) {
  Engine *engine = table->engine;
  Sort sort = {.distinct = {.engine = engine, .arity = 1}};
  sort.pairs = reallocate(engine, NULL, 2 * (table->count - table->dead_count) * sizeof(Pair));
  int status = attempt_to_sort(&sort, table, formats, order);
  release(engine, sort.pairs);
  release(engine, sort.ranks);
  table_release(&sort.distinct);
  if (status) fail(status);
}
