/* An index groups the rows of a table by the cells of its key columns. It catches up with the table only when a join
 * is about to read it.
 *
 * The row numbers of a group lie together, in a block whose size is a power of two. A full block is exchanged for one
 * of twice the size, and goes on a list for another group to use.
 *
 * A sorted index also answers `low <= b and high >= a`, where `low` and `high` are columns, and may be the same one.
 * Each group is sorted by `low`, and has beside it the running maximum of `high`. Both only rise, so two binary
 * searches give a range that holds every match. So that a growing group need not be sorted again and again, it consists
 * of one sorted run for each bit that is set in its size (Bentley and Saxe's logarithmic method). */

#include "core.h"

#define BLOCK_SIZES 32

INLINE size_t slot_size(size_t width) { return sizeof(Group) + width * sizeof(word); }
INLINE word *key_of(Group *slot) { return (word *)(slot + 1); }

/* The slot that has the key `i`, or else the empty one where it belongs. */
INLINE Group *find_slot(size_t width, char *slots, size_t bits, uint32_t hash, Columns keys, size_t i) {
  for (size_t at = hash >> (32 - bits);; at = (at + 1) & (((size_t)1 << bits) - 1)) {
    Group *slot = (Group *)(slots + at * slot_size(width));
    if (!slot->count || equals_row(width, key_of(slot), keys, i)) return slot;
  }
}

INLINE void hash_keys(size_t width, const Index *index, Columns keys, size_t count, size_t stride, uint32_t *hashes) {
  for (size_t i = 0; i < count; i++) {
    hashes[i] = hash_row(width, keys, i * stride);
    __builtin_prefetch(index->slots + (hashes[i] >> (32 - index->slot_bits)) * slot_size(width));
  }
}

/* Makes room for `extra` more groups. At most 5/8 of the slots are taken. */
static void reserve_slots(Index *index, size_t extra) {
  size_t bits = index->slots ? index->slot_bits : 3, size = slot_size(index->width);
  while ((index->groups + extra) * 8 > (size_t)5 << bits) bits++;
  if (bits == index->slot_bits) return;
  if (bits > 31) fail(TABLE_IS_FULL);
  char *slots = allocate(index->table->engine, size << bits);
  for (size_t offset = 0; offset < block_size(index->slots); offset += size) {
    Group *slot = (Group *)(index->slots + offset);
    if (!slot->count) continue;
    uint64_t hash = 0;
    for (size_t c = 0; c < index->width; c++) hash = hash_more(hash, key_of(slot)[c]);
    size_t at = hash_end(hash) >> (32 - bits);
    while (((Group *)(slots + at * size))->count) at = (at + 1) & (((size_t)1 << bits) - 1);
    memcpy(slots + at * size, slot, size);
  }
  release(index->table->engine, index->slots);
  index->slots = slots;
  index->slot_bits = bits;
}

/* A free block holds the start of the next one of its size, plus one. */
static uint32_t take_block(Index *index, uint32_t size) {
  Engine *engine = index->table->engine;
  uint32_t *first_free = index->free_blocks + __builtin_ctz(size), start = *first_free - 1;
  if (*first_free) {
    *first_free = index->rows[start];
    return start;
  }
  size_t used = index->used + size;
  if (used >= UINT32_MAX) fail(TABLE_IS_FULL);
  index->rows = reserve(engine, index->rows, used * sizeof(uint32_t));
  if (index->is_sorted) {
    index->lows = reserve(engine, index->lows, used * sizeof(word));
    index->highs = reserve(engine, index->highs, used * sizeof(word));
  }
  index->used = used;
  return (uint32_t)(used - size);
}

static void grow_block(Index *index, Group *group) {
  uint32_t count = group->count, old = group->start, start = take_block(index, count ? 2 * count : 1);
  if (holds_row(index, *group)) {
    index->rows[start] = old;
  } else if (count) {
    memcpy(index->rows + start, index->rows + old, count * sizeof(uint32_t));
    if (index->is_sorted) {
      memcpy(index->lows + start, index->lows + old, count * sizeof(word));
      memcpy(index->highs + start, index->highs + old, count * sizeof(word));
    }
    index->rows[old] = index->free_blocks[__builtin_ctz(count)];
    index->free_blocks[__builtin_ctz(count)] = old + 1;
  }
  group->start = start;
}

/* `keys` point into the table's first row, so the key of a row is at `row * arity` in each. */
INLINE void add_rows(size_t width, Index *index, Columns keys, size_t first, size_t count) {
  uint32_t hashes[BATCH];
  size_t arity = index->table->arity;
  const word *from_first[width + 1];
  from_first[width] = NULL;
  for (size_t c = 0; c < width; c++) from_first[c] = keys[c] + first * arity;
  hash_keys(width, index, from_first, count, arity, hashes);
  for (size_t i = 0; i < count; i++) {
    Group *group = find_slot(width, index->slots, index->slot_bits, hashes[i], from_first, i * arity);
    if (!group->count) {
      for (size_t c = 0; c < width; c++) key_of(group)[c] = from_first[c][i * arity];
      index->groups++;
      if (!index->is_sorted) {
        *group = (Group){1, (uint32_t)(first + i)};
        continue;
      }
    }
    if (!(group->count & (group->count - 1))) grow_block(index, group);
    index->rows[group->start + group->count++] = (uint32_t)(first + i);
  }
}

/* The two zeros of a float compare as equal. */
word bound_key(size_t kind, word cell) { return sort_key(kind, kind == FLOAT && cell == SIGN_BIT ? 0 : cell); }

/* Sorts the runs of a group that its rows from `first_new` on have changed. */
static void sort_group(Index *index, Group group, size_t first_new) {
  const Table *table = index->table;
  uint32_t before = group.count;
  while (before && index->rows[group.start + before - 1] >= first_new) before--;
  uint32_t count = group.count & (UINT32_MAX >> __builtin_clz(before ^ group.count));
  size_t start = group.start + group.count - count;
  Pair *pairs = reallocate(table->engine, NULL, 2 * (size_t)count * sizeof(Pair));
  for (size_t i = 0; i < count; i++) {
    uint32_t row = index->rows[start + i];
    pairs[i] = (Pair){bound_key(index->kind, row_cells(table, row)[index->low]), row};
  }
  sort_pairs(pairs, pairs + count, count);
  word highest = 0;
  for (size_t i = 0; i < count; i++) {
    word high = bound_key(index->kind, row_cells(table, pairs[i].row)[index->high]);
    index->rows[start + i] = pairs[i].row;
    index->lows[start + i] = pairs[i].key;
    index->highs[start + i] = highest = high > highest ? high : highest;
  }
  release(table->engine, pairs);
  index->has_runs |= count < group.count;
}

static void catch_up(Index *index, size_t count) {
  const Table *table = index->table;
  size_t width = index->width, first = index->indexed;
  if (!index->free_blocks) index->free_blocks = allocate(table->engine, BLOCK_SIZES * sizeof(uint32_t));
  reserve_slots(index, 0);
  if (first >= count) return;
  const word *keys[width + 1];
  keys[width] = NULL;
  for (size_t c = 0; c < width; c++) keys[c] = table->cells + index->key[c];
  for (size_t row = first; row < count; row += BATCH) {
    size_t batch = LESSER(BATCH, count - row);
    reserve_slots(index, batch);
    BY_WIDTH(add_rows, width, index, keys, row, batch)
    charge(table->engine, batch);
  }
  for (size_t row = first; index->is_sorted && row < count; row++) {
    size_t at = row * table->arity;
    Group group = *find_slot(width, index->slots, index->slot_bits, hash_row(width, keys, at), keys, at);
    if (index->rows[group.start + group.count - 1] == row) sort_group(index, group, first); /* once for each group */
  }
  index->indexed = count;
}

static int attempt_to_catch_up(Index *index, size_t count) { ATTEMPT(catch_up(index, count)); }

/* Makes the index hold at least the table's first `count` rows. After a failure it is empty. */
void index_update(Index *index, size_t count) {
  if (index->slots && index->indexed >= count) return;
  int status = attempt_to_catch_up(index, count);
  if (!status) return;
  index_release(index);
  fail(status);
}

INLINE void find_groups(size_t width, const Index *index, Columns keys, size_t count, Group *groups) {
  uint32_t hashes[BATCH];
  char *slots = index->slots;
  size_t bits = index->slot_bits;
  hash_keys(width, index, keys, count, 1, hashes);
  for (size_t i = 0; i < count; i++) groups[i] = *find_slot(width, slots, bits, hashes[i], keys, i);
}

/* The group of each of a batch of keys. That of an unknown key is empty. */
void index_find(const Index *index, Columns keys, size_t count, Group *groups) {
  BY_WIDTH(find_groups, index->width, index, keys, count, groups)
}

/* Whether a group of an unsorted index has a live row before `limit`. The latest rows are the likeliest to live. */
bool index_has_live_row(const Index *index, Group group, size_t limit) {
  const uint32_t *rows = group.count > 1 ? index->rows + group.start : &group.start;
  if (!index->table->dead) return group.count && rows[0] < limit;
  for (size_t i = group.count; i--;)
    if (rows[i] < limit && !index->table->dead[rows[i]]) return true;
  return false;
}

/* How many of the rising `keys` are less than `key`. The loop has no branch that depends on them. */
static uint32_t count_less(const word *keys, uint32_t count, word key) {
  const word *base = keys;
  for (; count > 1; count -= count / 2) base += base[count / 2 - 1] < key ? count / 2 : 0;
  return (uint32_t)(base - keys) + (count && *base < key);
}

/* Takes the first run off `rest`, a group of a sorted index, and gives the part of it that can have `high >= at_least`
 * and `low <= at_most`. Both are from `bound_key`. */
Group index_next_range(const Index *index, Group *rest, word at_least, word at_most) {
  uint32_t start = rest->start, count = index->has_runs ? 1u << (31 - __builtin_clz(rest->count)) : rest->count;
  *rest = (Group){rest->count - count, start + count};
  if (at_most != (word)-1) count = count_less(index->lows + start, count, at_most + 1);
  uint32_t skipped = at_least ? count_less(index->highs + start, count, at_least) : 0;
  return (Group){count - skipped, start + skipped};
}

/* The index is then empty, and can be used again. */
void index_release(Index *index) {
  void *blocks[] = {index->slots, index->rows, index->free_blocks, index->lows, index->highs};
  for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) release(index->table->engine, blocks[i]);
  index->slots = NULL;
  index->rows = index->free_blocks = NULL;
  index->lows = index->highs = NULL;
  index->indexed = index->slot_bits = index->groups = index->used = index->has_runs = 0;
}
