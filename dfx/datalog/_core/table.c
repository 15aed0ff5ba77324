/* A set of rows, packed one after the other in the order of their insertion.
 *
 * Rows are only appended, so those of one round are a range of row numbers. A removed row stays, marked as dead, until
 * the table is compacted. Duplicates are found by a hash table with linear probing. Of its 2^bits slots, each holds a
 * row number plus one in its low bits, and in the rest a tag from the row's hash, which rules out most other rows
 * without reading them. */

#include "core.h"

#define AHEAD 16       /* how many rows ahead a loop prefetches */
#define CACHED_BITS 14 /* a hash table this small is in the cache anyway */
#define NEW_ROW 8      /* the work of storing a row */

static void reserve_rows(Table *table, size_t count) {
  if (count <= table->capacity) return;
  if (count >= INT32_MAX) fail(TABLE_IS_FULL);
  size_t capacity = count + count / 4;
  table->cells = reallocate(table->engine, table->cells, capacity * table->arity * sizeof(word));
  if (table->dead) {
    table->dead = reallocate(table->engine, table->dead, capacity);
    memset(table->dead + table->capacity, 0, capacity - table->capacity);
  }
  table->capacity = capacity;
}

static void drop_slots(Table *table) {
  release(table->engine, table->slots);
  table->slots = NULL;
  table->slot_bits = table->hashed = 0;
}

INLINE void hash_stored_rows(size_t arity, Table *table, size_t first, size_t count) {
  uint32_t hashes[BATCH], *slots = table->slots;
  size_t bits = table->slot_bits, mask = ((size_t)1 << bits) - 1;
  for (size_t i = 0; i < count; i++) {
    uint64_t hash = 0;
    for (size_t c = 0; c < arity; c++) hash = hash_more(hash, table->cells[(first + i) * arity + c]);
    hashes[i] = hash_end(hash);
    __builtin_prefetch(slots + (hashes[i] >> (32 - bits)));
  }
  for (size_t i = 0; i < count; i++) {
    if (is_dead(table, first + i)) continue;
    size_t at = hashes[i] >> (32 - bits);
    while (slots[at]) at = (at + 1) & mask;
    slots[at] = hashes[i] << bits | (uint32_t)(first + i + 1);
  }
}

/* Brings the hash table up to date, with room for `extra` more rows. At most 5/8 of the slots are taken. */
static void reserve_slots(Table *table, size_t extra) {
  size_t bits = table->slots ? table->slot_bits : 4;
  while ((table->count + extra) * 8 > (size_t)5 << bits) bits++;
  if (bits != table->slot_bits) {
    if (bits > 31) fail(TABLE_IS_FULL);
    drop_slots(table);
    table->slots = allocate(table->engine, sizeof(uint32_t) << bits);
    table->slot_bits = bits;
  }
  while (table->hashed < table->count) {
    size_t count = LESSER(BATCH, table->count - table->hashed);
    BY_WIDTH(hash_stored_rows, table->arity, table, table->hashed, count)
    table->hashed += count;
  }
}

/* `table_find` needs this first. */
void table_hash(Table *table) { reserve_slots(table, 0); }

/* Finds each row, and with `inserts`, adds those that are missing. Most of a run's time is spent here. The first loop
 * starts to load the slots, and the second the rows that they name, well before either is needed. */
INLINE void probe(size_t arity, Table *table, Columns columns, size_t count, uint32_t *rows, bool inserts) {
  uint32_t hashes[BATCH], *slots = table->slots;
  const uint32_t bits = (uint32_t)table->slot_bits, mask = (1u << bits) - 1, shift = 32 - bits;
  const uint8_t *dead = table->dead;
  word *cells = table->cells;
  uint32_t next_row = (uint32_t)table->count;
  for (size_t i = 0; i < count; i++) {
    hashes[i] = hash_row(arity, columns, i);
    __builtin_prefetch(slots + (hashes[i] >> shift));
  }
  size_t prefetches = bits > CACHED_BITS && count > AHEAD ? count - AHEAD : 0;
  for (size_t i = 0; i < count; i++) {
    if (i < prefetches) {
      uint32_t later = slots[hashes[i + AHEAD] >> shift] ^ hashes[i + AHEAD] << bits;
      __builtin_prefetch(cells + (later - 1 < mask ? later - 1 : 0) * arity);
    }
    uint32_t tag = hashes[i] << bits, at = hashes[i] >> shift, found = NO_ROW;
    for (uint32_t slot; (slot = slots[at]); at = (at + 1) & mask) {
      uint32_t row = (slot ^ tag) - 1; /* below `mask` if the tags are equal */
      if (row >= mask || !equals_row(arity, cells + row * arity, columns, i)) continue;
      if (!dead || !dead[row]) found = row;
      if (inserts || found != NO_ROW) break; /* a row that comes back takes the slot of its dead self */
    }
    if (inserts && found == NO_ROW) {
      found = next_row++;
      slots[at] = tag | next_row;
      for (size_t c = 0; c < arity; c++) cells[found * arity + c] = columns[c][i];
    }
    rows[i] = found;
  }
  if (inserts) table->count = table->hashed = next_row;
}

/* The number of each of a batch of rows, or NO_ROW. */
void table_find(const Table *table, Columns columns, size_t count, uint32_t *rows) {
  BY_WIDTH(probe, table->arity, (Table *)table, columns, count, rows, false)
}

/* Adds a batch of rows, and gives their numbers unless `rows` is NULL. */
void table_insert(Table *table, Columns columns, size_t count, uint32_t *rows) {
  uint32_t unwanted[BATCH];
  size_t before = table->count;
  reserve_rows(table, before + count);
  reserve_slots(table, count);
  BY_WIDTH(probe, table->arity, table, columns, count, rows ? rows : unwanted, true)
  if (table->count == before) return;
  table_check_limit(table);
  charge(table->engine, table->count > before ? (table->count - before) * NEW_ROW : 0);
}

/* The cells of `count` new last rows, for a caller who knows that they are no duplicates. */
word *table_append(Table *table, size_t count) {
  reserve_rows(table, table->count + count);
  table->count += count;
  return row_cells(table, table->count - count);
}

void table_check_limit(Table *table) {
  if (!table->limit || table->count - table->dead_count < table->limit) return;
  if (table->on_limit) {
    call_python(table->engine, table->on_limit, NULL, NULL, 0);
  } else {
    table->engine->culprit = table;
    fail(TOO_MANY_ROWS);
  }
}

void table_kill(Table *table, size_t row) {
  if (!table->dead) table->dead = allocate(table->engine, table->capacity);
  table->dead_count += !table->dead[row];
  table->dead[row] = true;
}

static int feed_through(const Table *table, size_t first, size_t last, Consumer *consume, void *receiver, word *batch) {
  ATTEMPT({
    size_t stride = LESSER(BATCH, last - first);
    const word *columns[table->arity + 1];
    for (size_t c = 0; c <= table->arity; c++) columns[c] = batch + c * stride;
    for (size_t row = first; row < last;) {
      size_t count = 0;
      for (; row < last && count < stride; row++) {
        for (size_t c = 0; c < table->arity; c++) batch[c * stride + count] = row_cells(table, row)[c];
        count += !is_dead(table, row);
      }
      consume(receiver, columns, count);
    }
  });
}

/* Gives the live rows of a range to `consume`, in batches. */
void table_feed(const Table *table, size_t first, size_t last, Consumer *consume, void *receiver) {
  if (first >= last) return;
  word *batch = reallocate(table->engine, NULL, table->arity * LESSER(BATCH, last - first) * sizeof(word));
  int status = feed_through(table, first, last, consume, receiver, batch);
  release(table->engine, batch);
  if (status) fail(status);
}

static void insert_batch(void *table, Columns columns, size_t count) {
  if (count) table_insert(table, columns, count, NULL);
}

void table_insert_all(Table *table, const Table *source, size_t first, size_t last) {
  table_feed(source, first, last, insert_batch, table);
}

static void remove_batch(void *table, Columns columns, size_t count) {
  uint32_t rows[BATCH];
  table_find(table, columns, count, rows);
  for (size_t i = 0; i < count; i++)
    if (rows[i] != NO_ROW) table_kill(table, rows[i]);
}

void table_remove_all(Table *table, const Table *source) {
  table_hash(table);
  table_feed(source, 0, source->count, remove_batch, table);
}

static void forget_dead_rows(Table *table) {
  release(table->engine, table->dead);
  table->dead = NULL;
  table->dead_count = 0;
  for (Index *index = table->indexes; index; index = index->next) index_release(index);
}

/* Closes the gaps that dead rows leave. This renumbers the rows, so every index starts again. */
void table_compact(Table *table) {
  if (!table->dead_count) return;
  size_t kept = 0, old = 0, visible = 0;
  for (size_t row = 0; row < table->count; row++) {
    if (table->dead[row]) continue;
    memmove(row_cells(table, kept++), row_cells(table, row), table->arity * sizeof(word));
    old += row < table->old;
    visible += row < table->visible;
  }
  table->count = kept;
  table->old = old;
  table->visible = visible;
  drop_slots(table);
  forget_dead_rows(table);
}

/* Empties a table that will be filled again, perhaps with far fewer rows. */
void table_clear(Table *table) {
  if (!table->count) return;
  if (table->slots && table->count * 32 >= (size_t)1 << table->slot_bits)
    memset(table->slots, 0, block_size(table->slots));
  else
    drop_slots(table);
  table->count = table->old = table->visible = table->hashed = 0;
  forget_dead_rows(table);
}

void table_release(Table *table) {
  drop_slots(table);
  forget_dead_rows(table);
  release(table->engine, table->cells);
  table->cells = NULL;
  table->count = table->old = table->visible = table->capacity = 0;
}
