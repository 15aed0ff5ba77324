/* Relations that keep other rows than those derived: lattices, equivalences and choices.
 *
 * A Merger has a value for each key, which changes as rules derive rows. Joins see none of that until the round ends.
 * Then the table's row for each changed key dies and a new one is appended, so that it is among the round's new rows.
 *
 * An equivalence is a Merger too: a member is a key, and its value is the name of its class. When two classes
 * meet, the smaller takes the name of the larger, so a member is renamed at most log n times. */

#include "core.h"

#define MERGE_WORK 4

typedef struct {
  uint32_t row;     /* in the table, or NO_ROW */
  uint32_t changes; /* of a lattice's value; of a class that this member names, its size */
  uint32_t link;    /* of a lattice, the `clock` of the last batch with this key; of a member, the next in its class */
  bool has_changed;
} State;

static State *state_of(const Merger *merger, size_t key) { return (State *)merger->states + key; }
static word *values_of(const Merger *merger, size_t key) { return merger->values + key * merger->value_count; }

static void mark_changed(Merger *merger, uint32_t key) {
  if (!state_of(merger, key)->has_changed) merger->changed[merger->changed_count++] = key;
  state_of(merger, key)->has_changed = true;
}

/* Numbers a batch of keys. Gives how many there were before, which is the number of the first new one. */
static size_t find_keys(Merger *merger, Columns keys, size_t count, uint32_t *numbers) {
  Engine *engine = merger->table->engine;
  size_t before = merger->keys->count, most = before + count;
  merger->values = reserve(engine, merger->values, most * merger->value_count * sizeof(word));
  merger->states = reserve(engine, merger->states, most * sizeof(State));
  merger->changed = reserve(engine, merger->changed, (merger->changed_count + count) * sizeof(uint32_t));
  table_insert(merger->keys, keys, count, numbers);
  return before;
}

/* ---- Lattices */

/* Joins that wait to be made together. No key is among them twice. */
typedef struct {
  size_t count;
  uint32_t keys[BATCH];
  word held[BATCH], offered[BATCH];
} Joins;

static void make_joins(Merger *merger, size_t value, Joins *joins) {
  word joined[BATCH];
  const Operation *join = merger->joins[value];
  if (joins->count) join->apply(join, (const word *[]){joins->held, joins->offered}, joined, joins->count);
  for (size_t i = 0; i < joins->count; i++) {
    if (joined[i] == joins->held[i]) continue;
    values_of(merger, joins->keys[i])[value] = joined[i];
    mark_changed(merger, joins->keys[i]);
  }
  joins->count = 0;
  merger->clock++;
}

static void absorb_values(Merger *merger, Columns in, size_t count) {
  size_t width = merger->keys->arity;
  const word *keys[width + 1];
  keys[width] = NULL;
  for (size_t c = 0; c < width; c++) keys[c] = in[merger->columns[c]];
  uint32_t numbers[BATCH];
  size_t first_new = find_keys(merger, keys, count, numbers);
  Joins joins;
  joins.count = 0;
  for (size_t value = 0; value < merger->value_count; value++) {
    const word *offered = in[merger->columns[width + value]];
    for (size_t i = 0, next_new = first_new; i < count; i++) {
      uint32_t key = numbers[i];
      State *state = state_of(merger, key);
      word *held = values_of(merger, key) + value;
      if (key == next_new) {
        next_new++;
        *held = offered[i];
        if (!value) *state = (State){.row = NO_ROW, .changes = 1};
        mark_changed(merger, key);
        if (!merger->joins_first_value) continue;
      } else {
        if (state->link == (uint32_t)(merger->clock + 1)) make_joins(merger, value, &joins);
        if (*held == offered[i]) continue;
      }
      state->link = (uint32_t)(merger->clock + 1);
      joins.keys[joins.count] = key;
      joins.held[joins.count] = *held;
      joins.offered[joins.count++] = offered[i];
    }
    make_joins(merger, value, &joins);
  }
}

/* Widens one value of a batch of changed keys, given its old value, its new one, and how often the key has changed. */
static void widen(Merger *merger, size_t value, const uint32_t *keys, size_t count) {
  word old[BATCH], new[BATCH], changes[BATCH], widened[BATCH];
  uint32_t taken[BATCH];
  size_t filled = 0, field = merger->columns[merger->keys->arity + value];
  for (size_t i = 0; i < count; i++) {
    const State *state = state_of(merger, keys[i]);
    if (state->row == NO_ROW) continue;
    old[filled] = row_cells(merger->table, state->row)[field];
    new[filled] = values_of(merger, keys[i])[value];
    changes[filled] = state->changes + 1;
    taken[filled] = keys[i];
    filled += old[filled] != new[filled];
  }
  const Operation *widening = merger->widenings[value];
  if (filled) widening->apply(widening, (const word *[]){old, new, changes}, widened, filled);
  for (size_t i = 0; i < filled; i++) values_of(merger, taken[i])[value] = widened[i];
}

/* ---- Equivalences. The name of a class is the number of one of its members among the keys. */

static void add_members(Merger *merger, const word *members, size_t count, uint32_t *numbers) {
  for (size_t key = find_keys(merger, &members, count, numbers); key < merger->keys->count; key++) {
    *state_of(merger, key) = (State){.row = NO_ROW, .changes = 1, .link = (uint32_t)key};
    merger->values[key] = (word)key;
    merger->pairs++;
    mark_changed(merger, (uint32_t)key);
  }
}

static void unite(Merger *merger, uint32_t one, uint32_t other) {
  if (one == other) return;
  bool is_larger = state_of(merger, one)->changes >= state_of(merger, other)->changes;
  uint32_t name = is_larger ? one : other, renamed = is_larger ? other : one;
  State *large = state_of(merger, name), *small = state_of(merger, renamed);
  size_t most_changed = merger->changed_count + small->changes;
  merger->changed = reserve(merger->table->engine, merger->changed, most_changed * sizeof(uint32_t));
  for (size_t i = 0; i < small->changes; i++, renamed = state_of(merger, renamed)->link) {
    merger->values[renamed] = name;
    mark_changed(merger, renamed);
  }
  merger->pairs += 2 * (size_t)large->changes * small->changes;
  large->changes += small->changes;
  uint32_t link = large->link; /* exchanging two links makes one ring of two */
  large->link = small->link;
  small->link = link;
}

static void absorb_pairs(Merger *merger, Columns in, size_t count) {
  uint32_t left[BATCH], right[BATCH];
  add_members(merger, in[0], count, left);
  add_members(merger, in[1], count, right);
  for (size_t i = 0; i < count; i++)
    unite(merger, (uint32_t)merger->values[left[i]], (uint32_t)merger->values[right[i]]);
}

/* ---- Both */

/* Takes a batch of derived rows. */
void merger_absorb(void *receiver, Columns in, size_t count) {
  Merger *merger = receiver;
  if (count) (merger->joins ? absorb_values : absorb_pairs)(merger, in, count);
  charge(merger->table->engine, count * MERGE_WORK);
}

/* Ends a round. Values are widened only in a recursion, which is after round 0. */
void merger_commit(Merger *merger) {
  Table *table = merger->table;
  size_t width = merger->keys->arity;
  bool widens = merger->joins && table->engine->round;
  for (size_t value = 0; widens && value < merger->value_count; value++)
    for (size_t i = 0; merger->widenings[value] && i < merger->changed_count; i += BATCH)
      widen(merger, value, merger->changed + i, LESSER(BATCH, merger->changed_count - i));
  for (size_t i = 0; i < merger->changed_count; i++) {
    uint32_t key = merger->changed[i];
    State *state = state_of(merger, key);
    if (state->row != NO_ROW) {
      table_kill(table, state->row);
      state->changes += widens;
    }
    word *cells = table_append(table, 1);
    for (size_t c = 0; c < width; c++) cells[merger->columns[c]] = row_cells(merger->keys, key)[c];
    for (size_t c = 0; c < merger->value_count; c++) cells[merger->columns[width + c]] = values_of(merger, key)[c];
    state->row = (uint32_t)table->count - 1;
    state->has_changed = false;
  }
  size_t changed = merger->changed_count;
  merger->changed_count = 0;
  charge(table->engine, changed * MERGE_WORK);
}

/* Compacts the table, after a commit. A live row's new number is the number of live rows before it. */
void merger_compact(Merger *merger) {
  Table *table = merger->table;
  uint32_t *numbers = reallocate(table->engine, NULL, table->count * sizeof(uint32_t)), live = 0;
  for (size_t row = 0; row < table->count; live += !is_dead(table, row++)) numbers[row] = live;
  for (size_t key = 0; key < merger->keys->count; key++)
    state_of(merger, key)->row = numbers[state_of(merger, key)->row];
  release(table->engine, numbers);
  table_compact(table);
}

void merger_release(Merger *merger) {
  void *blocks[] = {merger->values, merger->states, merger->changed};
  for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) release(merger->table->engine, blocks[i]);
}

/* ---- Choices */

static bool is_taken(Index *domain, const word *cells) {
  const word *key[domain->width + 1];
  key[domain->width] = NULL;
  for (size_t c = 0; c < domain->width; c++) key[c] = cells + domain->key[c];
  Group group;
  index_update(domain, domain->table->count);
  index_find(domain, key, 1, &group);
  return index_has_live_row(domain, group, domain->table->count);
}

/* Adds each candidate, in `order` or else as they come, unless a row of `table` agrees with it on a domain. */
void choose_rows(Table *table, Index **domains, size_t domain_count, const Table *candidates, const uint32_t *order) {
  for (size_t i = 0; i < candidates->count; i++) {
    const word *cells = row_cells(candidates, order ? order[i] : i);
    size_t domain = 0;
    while (domain < domain_count && !is_taken(domains[domain], cells)) domain++;
    if (domain < domain_count) continue;
    memcpy(table_append(table, 1), cells, table->arity * sizeof(word));
    table_check_limit(table);
  }
}
