/* The steps of a plan. Each takes a batch of partial solutions, as columns of the run's workspace, and calls the next.
 *
 * A step either adds a column, or filters the batch in place, or expands it. One that expands notes the parent of each
 * result, and whenever it has a full batch, copies what later steps need from the parents into columns of its own.
 * Every step keeps the order of its rows, so a run always derives rows in the same order. */

#include "core.h"

#define STEP_WORK 8 /* of calling a step, however few rows it gets */

/* step_distinct judges by this many rows whether it pays, and forgets all once it remembers that many. */
#define TRIAL_ROWS 16384
#define MAX_REMEMBERED (1 << 18)

void proceed(Run *run, const Step *step, size_t count) {
  if (!count) return;
  charge(run->plan->engine, count + STEP_WORK);
  step[1].act(run, step + 1, count);
}

size_t first_row(const Step *step) { return step->rows == NEW_ROWS ? step->table->old : 0; }
size_t row_limit(const Step *step) { return step->rows == OLD_ROWS ? step->table->old : step->table->visible; }

static void carry(const Run *run, const Step *step, const uint32_t *parents, size_t count) {
  const size_t *pair = outputs_of(step) + 2 * step->output_count;
  for (size_t c = 0; c < step->carried_count; c++, pair += 2) {
    const word *from = column(run, pair[0]);
    word *to = column(run, pair[1]);
    for (size_t i = 0; i < count; i++) to[i] = from[parents[i]];
  }
}

/* Fills the outputs from the table's rows. The field after the last is the number of the row. */
static void fetch(const Run *run, const Step *step, const uint32_t *rows, size_t count) {
  const size_t *pair = outputs_of(step), arity = step->table->arity;
  for (size_t c = 0; c < step->output_count; c++, pair += 2) {
    const word *cells = step->table->cells + pair[0];
    word *restrict to = column(run, pair[1]);
    if (pair[0] == arity)
      for (size_t i = 0; i < count; i++) to[i] = rows[i];
    else
      for (size_t i = 0; i < count; i++) to[i] = cells[rows[i] * arity];
  }
}

/* ---- Steps that expand */

/* Passes on the rows in the step's scratch, but for those that it must not see. */
static void emit(Run *run, const Step *step, size_t count) {
  Scratch *scratch = scratch_of(run, step);
  size_t limit = row_limit(step), kept = 0;
  if (step->table->dead || (step->index && step->index->indexed > limit)) {
    for (size_t i = 0; i < count; i++) {
      uint32_t row = scratch->rows[kept] = scratch->rows[i];
      scratch->parents[kept] = scratch->parents[i];
      kept += row < limit && !is_dead(step->table, row);
    }
    charge(run->plan->engine, count - kept);
    count = kept;
  }
  fetch(run, step, scratch->rows, count);
  carry(run, step, scratch->parents, count);
  proceed(run, step, count);
}

/* Pairs each row of the batch with every row of the table. */
void step_scan(Run *run, const Step *step, size_t count) {
  Scratch *scratch = scratch_of(run, step);
  bool is_shared_out = run->output && step == run->plan->steps;
  size_t first = is_shared_out ? run->first : first_row(step), last = is_shared_out ? run->last : row_limit(step);
  size_t filled = 0;
  for (uint32_t parent = 0; parent < count; parent++) {
    for (size_t row = first; row < last;) {
      size_t taken = LESSER(BATCH - filled, last - row);
      for (size_t i = 0; i < taken; i++) {
        scratch->parents[filled + i] = parent;
        scratch->rows[filled + i] = (uint32_t)(row + i);
      }
      row += taken;
      if ((filled += taken) == BATCH) emit(run, step, BATCH), filled = 0;
    }
  }
  if (filled) emit(run, step, filled);
}

/* Adds a part of the index's rows to the `filled` results so far, and gives their new number. */
INLINE size_t add_matches(Run *run, const Step *step, Scratch *scratch, size_t filled, uint32_t parent, Group part) {
  while (part.count) {
    uint32_t taken = (uint32_t)LESSER(BATCH - filled, part.count);
    const uint32_t *rows = step->index->rows + part.start; /* anew each time, since a later step may move them */
    for (size_t i = 0; i < taken; i++) {
      scratch->parents[filled + i] = parent;
      scratch->rows[filled + i] = rows[i];
    }
    part = (Group){part.count - taken, part.start + taken};
    if ((filled += taken) == BATCH) emit(run, step, BATCH), filled = 0;
  }
  return filled;
}

/* Pairs each row of the batch with the rows that have its key. */
void step_probe(Run *run, const Step *step, size_t count) {
  Scratch *scratch = scratch_of(run, step);
  INPUTS(keys, run, step);
  index_find(step->index, keys, count, scratch->groups);
  for (size_t i = 0; step->index->rows && i < count; i++)
    __builtin_prefetch(step->index->rows + (scratch->groups[i].count > 1 ? scratch->groups[i].start : 0));
  size_t filled = 0;
  for (uint32_t parent = 0; parent < count; parent++) {
    Group group = scratch->groups[parent];
    if (group.count > 1) {
      filled = add_matches(run, step, scratch, filled, parent, group);
      continue;
    }
    scratch->parents[filled] = parent;
    scratch->rows[filled] = group.start;
    if ((filled += group.count) == BATCH) emit(run, step, BATCH), filled = 0;
  }
  if (filled) emit(run, step, filled);
}

static bool has_flag(const Step *step, enum RangeFlag flag) { return step->option >> flag & 1; }

/* The same on a sorted index. After the key, the inputs are the bounds that the RangeFlags in `option` announce. Rows
 * outside the bounds may pass too: later steps test the comparisons themselves. */
void step_probe_range(Run *run, const Step *step, size_t count) {
  Scratch *scratch = scratch_of(run, step);
  const Index *index = step->index;
  INPUTS(in, run, step);
  bool is_above = has_flag(step, ABOVE), is_below = has_flag(step, BELOW);
  const word *lower = is_above || has_flag(step, AT_LEAST) ? in[index->width] : NULL;
  const word *upper = is_below || has_flag(step, AT_MOST) ? in[step->input_count - 1] : NULL;
  bool takes_one = !has_flag(step, EVERY_ROW) && !step->table->dead && index->indexed <= row_limit(step);
  index_find(index, in, count, scratch->groups);
  size_t filled = 0;
  for (uint32_t i = 0; i < count; i++) {
    /* If a strict bound wraps around, no row is within it, and the later test drops them all. */
    word at_least = lower ? bound_key(index->kind, lower[i]) + is_above : 0;
    word at_most = upper ? bound_key(index->kind, upper[i]) - is_below : (word)-1;
    for (Group rest = scratch->groups[i]; rest.count;) {
      Group part = index_next_range(index, &rest, at_least, at_most);
      if (takes_one && part.count) part = (Group){1, part.start + (has_flag(step, GREATEST_ROW) ? part.count - 1 : 0)};
      filled = add_matches(run, step, scratch, filled, i, part);
    }
  }
  if (filled) emit(run, step, filled);
}

/* The values of `range(start, stop, step)` that are still to come. */
typedef struct {
  word next, step, stop;
  size_t left; /* of integers */
} Progression;

static Progression progression(size_t kind, word start, word stop, const word *step) {
  if (kind == FLOAT) {
    word by = step ? *step : as_word(as_real(start) <= as_real(stop) ? 1 : -1);
    return (Progression){start, by, stop, as_real(start) != as_real(stop)};
  }
  word from = sort_key(kind, start), to = sort_key(kind, stop), by = step ? *step : from <= to ? 1 : (word)-1;
  bool descends = step ? kind == SIGNED && by >= SIGN_BIT : from > to;
  size_t count = from != to;
  if (by && count) count = descends != (from > to) ? 0 : (descends ? (from - to - 1) / -by : (to - from - 1) / by) + 1;
  return (Progression){start, by, stop, count};
}

/* Gives the next value, if there is one. A step of zero gives only the start. */
static bool advance(const Step *step, Progression *values, word *value) {
  *value = values->next;
  if (step->option != FLOAT) {
    values->next += values->step;
    return values->left && values->left--;
  }
  real now = as_real(values->next), by = as_real(values->step), stop = as_real(values->stop);
  if (!(by > 0 || by < 0)) return values->left && values->left--;
  if (!(by > 0 ? now < stop : now > stop)) return false;
  values->next = as_word(now + by);
  if (values->next == *value) reject_operand(step->subject, *value); /* the step is too small to count */
  return true;
}

/* Pairs each row of the batch with each value of its `range`, whose Kind is `option`. */
void step_range(Run *run, const Step *step, size_t count) {
  uint32_t *parents = scratch_of(run, step)->parents;
  INPUTS(in, run, step);
  word *out = column(run, outputs_of(step)[1]);
  size_t filled = 0;
  for (uint32_t i = 0; i < count; i++) {
    Progression values = progression(step->option, in[0][i], in[1][i], step->input_count > 2 ? in[2] + i : NULL);
    while (advance(step, &values, out + filled)) {
      parents[filled] = i;
      if (++filled < BATCH) continue;
      carry(run, step, parents, BATCH);
      proceed(run, step, BATCH);
      filled = 0;
    }
  }
  carry(run, step, parents, filled);
  proceed(run, step, filled);
}

/* ---- Steps that filter */

/* Goes on with the rows `i` of the batch for which `condition` holds. */
#define KEEP_IF(condition)                                 \
  do {                                                     \
    uint32_t *parents = scratch_of(run, step)->parents;    \
    size_t kept = 0;                                       \
    for (uint32_t i = 0; i < count; i++) {                 \
      parents[kept] = i;                                   \
      kept += (condition);                                 \
    }                                                      \
    if (kept < count) carry(run, step, parents, kept);     \
    proceed(run, step, kept);                              \
  } while (0)

/* Keeps the rows whose input is not 0. */
void step_filter(Run *run, const Step *step, size_t count) {
  const word *holds = column(run, step->columns[0]);
  KEEP_IF(holds[i] != 0);
}

/* Keeps the rows whose inputs are a row of the table; with `option`, those whose inputs are not. */
void step_contains(Run *run, const Step *step, size_t count) {
  uint32_t *rows = scratch_of(run, step)->rows;
  INPUTS(in, run, step);
  table_find(step->table, in, count, rows);
  size_t limit = row_limit(step), is_negated = step->option;
  KEEP_IF((rows[i] < limit) != is_negated);
}

/* The same for a key of an index. */
void step_has_key(Run *run, const Step *step, size_t count) {
  Group *groups = scratch_of(run, step)->groups;
  INPUTS(keys, run, step);
  index_find(step->index, keys, count, groups);
  size_t limit = row_limit(step), is_negated = step->option;
  if (step->table->dead || step->index->indexed > limit)
    KEEP_IF(index_has_live_row(step->index, groups[i], limit) != is_negated);
  else
    KEEP_IF((groups[i].count != 0) != is_negated);
}

/* Drops rows whose inputs it has seen before, which would only derive the same rows again. That is an optimization, so
 * it pauses where few rows repeat. */
void step_distinct(Run *run, const Step *step, size_t count) {
  Scratch *scratch = scratch_of(run, step);
  if (scratch->pause >= count) {
    scratch->pause -= count;
    proceed(run, step, count);
    return;
  }
  Table *seen = &scratch->seen;
  if (seen->count > MAX_REMEMBERED) table_clear(seen);
  INPUTS(in, run, step);
  size_t next_new = seen->count;
  seen->arity = step->input_count;
  table_insert(seen, in, count, scratch->rows);
  scratch->repeated += count - (seen->count - next_new);
  if ((scratch->tried += count) >= TRIAL_ROWS) {
    scratch->pause = scratch->repeated * 8 < scratch->tried ? 16 * TRIAL_ROWS : 0;
    scratch->tried = scratch->repeated = 0;
  }
  KEEP_IF(scratch->rows[i] == next_new && ++next_new);
}

/* ---- Steps that add a column */

void step_compute(Run *run, const Step *step, size_t count) {
  const Operation *operation = step->subject;
  INPUTS(in, run, step);
  lock_values(run, step);
  operation->apply(operation, in, column(run, outputs_of(step)[1]), count);
  unlock_values(run);
  proceed(run, step, count);
}

/* Builds records. The values of a record type are the rows of a table, and a record's cell is the number of its row. */
void step_pack(Run *run, const Step *step, size_t count) {
  uint32_t *rows = scratch_of(run, step)->rows;
  INPUTS(fields, run, step);
  lock_values(run, step);
  table_insert(step->table, fields, count, rows);
  step->table->visible = step->table->count;
  fetch(run, step, rows, count);
  unlock_values(run);
  proceed(run, step, count);
}

void step_unpack(Run *run, const Step *step, size_t count) {
  uint32_t *rows = scratch_of(run, step)->rows;
  const word *records = column(run, step->columns[0]);
  for (size_t i = 0; i < count; i++) rows[i] = (uint32_t)records[i];
  lock_values(run, step);
  fetch(run, step, rows, count);
  unlock_values(run);
  proceed(run, step, count);
}

/* Has the Python function `option` answer the keys that are new to the table of questions. It adds rows to another
 * table, which the next step probes. */
void step_ask(Run *run, const Step *step, size_t count) {
  Table *questions = step->table;
  INPUTS(keys, run, step);
  table_insert(questions, keys, count, NULL);
  if (questions->old < questions->count) {
    call_python(questions->engine, step->option, keys, NULL, questions->count - questions->old);
    questions->old = questions->count;
    index_update(step[1].index, step[1].table->visible);
  }
  proceed(run, step, count);
}

/* ---- The last step */

/* Adds rows that are known to be new, and so need no hashing. */
void step_append(Run *run, const Step *step, size_t count) {
  INPUTS(in, run, step);
  size_t arity = step->table->arity;
  word *cells = table_append(step->table, count);
  for (size_t c = 0; c < arity; c++)
    for (size_t i = 0; i < count; i++) cells[i * arity + c] = in[c][i];
  table_check_limit(step->table);
}

/* A thread only reads the table, and sets aside the rows that it lacks. */
static void set_aside(Run *run, const Step *step, Columns in, size_t count) {
  enum { PART = 64 };
  uint32_t *rows = scratch_of(run, step)->rows;
  size_t arity = step->input_count, kept = 0;
  word cells[arity + 1][PART];
  const word *part[arity + 1];
  for (size_t c = 0; c <= arity; c++) part[c] = cells[c];
  if (!step->subject) table_find(step->table, in, count, rows);
  for (size_t i = 0; i < count; i++) {
    if (!step->subject && rows[i] != NO_ROW) continue;
    for (size_t c = 0; c < arity; c++) cells[c][kept] = in[c][i];
    if (++kept == PART) table_insert(run->output, part, PART, NULL), kept = 0;
  }
  if (kept) table_insert(run->output, part, kept, NULL);
}

/* Gives the rows to the step's Merger if it has one, or else adds them to its table. */
void step_insert(Run *run, const Step *step, size_t count) {
  INPUTS(in, run, step);
  run->derived += count;
  if (run->output)
    set_aside(run, step, in, count);
  else if (step->subject)
    merger_absorb(step->subject, in, count);
  else
    table_insert(step->table, in, count, NULL);
}
