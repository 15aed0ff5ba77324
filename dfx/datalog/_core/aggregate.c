/* Aggregates. What one reads is complete, so it is computed once for each binding of the outer variables: a group.
 * The body is a plan that scans the groups that are new, so many small groups share their batches. */

#include "core.h"

/* How many groups go through the body together if their solutions have to be kept. */
#define KEPT_GROUPS 32

/* Soufflé rounds a sum of floats at each step. It has no mean of integers, so those keep a double's precision. */
static void add_to_mean(Fold *fold, word group, word value) {
  double *sum = fold->sums + group;
  if (fold->kind == FLOAT)
    *sum = (real)*sum + as_real(value);
  else
    *sum += fold->kind == SIGNED ? (double)(signed_word)value : (double)value;
  fold->totals[group] = as_word((real)(*sum / (double)fold->counts[group]));
}

static void accumulate(Fold *fold, word group, word value) {
  bool is_first = !fold->counts[group]++;
  if (fold->is_mean) add_to_mean(fold, group, value);
  if (!fold->combine) return;
  word *total = fold->totals + group;
  *total = is_first && fold->start == FROM_FIRST_VALUE ? value : apply_to_pair(fold->combine, *total, value);
}

/* The last step of a body whose solutions are distinct and may come in any order. Its inputs are group and value. */
void step_accumulate(Run *run, const Step *step, size_t count) {
  Fold *fold = step->subject;
  const word *groups = column(run, step->columns[0]), *values = column(run, step->columns[1]);
  for (size_t i = 0; i < count; i++) accumulate(fold, groups[i], values[i]);
  if (!fold->needs_only_one) return;
  size_t group = fold->groups->old;
  while (group < fold->groups->visible && fold->counts[group]) group++;
  if (group == fold->groups->visible) fail(FINISHED);
}

static void accumulate_solutions(Fold *fold) {
  Table *solutions = fold->solutions;
  if (fold->order) {
    fold->sorted = reserve(solutions->engine, fold->sorted, solutions->count * sizeof(uint32_t));
    sort_rows(solutions, fold->order, fold->sorted);
  }
  for (size_t i = 0; i < solutions->count; i++) {
    const word *cells = row_cells(solutions, fold->order ? fold->sorted[i] : i);
    accumulate(fold, cells[0], cells[solutions->arity - 1]);
  }
}

static int attempt_body(Fold *fold) { ATTEMPT(run_alone(fold->body)); }

static void compute_new_groups(Fold *fold) {
  Table *groups = fold->groups;
  fold->totals = reserve(groups->engine, fold->totals, groups->count * sizeof(word));
  fold->counts = reserve(groups->engine, fold->counts, groups->count * sizeof(word));
  if (fold->is_mean) fold->sums = reserve(groups->engine, fold->sums, groups->count * sizeof(double));
  for (; groups->old < groups->count; groups->old = groups->visible) {
    groups->visible = fold->solutions ? LESSER(groups->count, groups->old + KEPT_GROUPS) : groups->count;
    for (size_t group = groups->old; group < groups->visible; group++) {
      fold->counts[group] = 0;
      if (fold->is_mean) fold->sums[group] = 0;
      fold->totals[group] = fold->start == FROM_LAST_KEY ? row_cells(groups, group)[groups->arity - 1] : 0;
    }
    if (fold->solutions) table_clear(fold->solutions);
    int status = attempt_body(fold);
    if (status && status != FINISHED) fail(status);
    if (fold->solutions) accumulate_solutions(fold);
  }
}

/* Adds two columns to the batch: the total of each row's group, and how many solutions that has. */
void step_aggregate(Run *run, const Step *step, size_t count) {
  Fold *fold = step->subject;
  uint32_t *groups = scratch_of(run, step)->rows;
  INPUTS(outer, run, step);
  table_insert(fold->groups, outer, count, groups);
  compute_new_groups(fold);
  for (size_t c = 0; c < step->output_count; c++) {
    const word *from = outputs_of(step)[2 * c] ? fold->counts : fold->totals;
    word *to = column(run, outputs_of(step)[2 * c + 1]);
    for (size_t i = 0; i < count; i++) to[i] = from[groups[i]];
  }
  proceed(run, step, count);
}

void fold_release(Fold *fold) {
  void *blocks[] = {fold->totals, fold->counts, fold->sums, fold->sorted};
  for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++) release(fold->groups->engine, blocks[i]);
}
