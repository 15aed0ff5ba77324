/* Runs a plan: a list of steps, which starts from one empty solution and ends in a step that stores rows. */

#include <time.h>

#include "core.h"

#define RUN_WORK 32

/* Brings what the steps read up to date. Nothing that they can see changes after that, so threads can share it. */
static void prepare(const Plan *plan) {
  for (const Step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
    if (step->index) index_update(step->index, step->table->visible);
    if (step->act == step_contains) table_hash(step->table);
    if (step->act == step_aggregate) prepare(((const Fold *)step->subject)->body);
  }
}

/* A recursion may run a plan for a single row in each round, so the workspace of one run is kept for the next. */
void run_begin(Run *run, const Plan *plan) {
  Engine *engine = plan->engine;
  size_t bytes = plan->step_count * sizeof(Scratch) + plan->column_count * COLUMN_STRIDE * sizeof(word);
  *run = (Run){.plan = plan, .scratch = engine->spare_workspace};
  if (block_size(run->scratch) >= bytes)
    engine->spare_workspace = NULL;
  else
    run->scratch = reallocate(engine, NULL, bytes);
  run->workspace = (word *)(run->scratch + plan->step_count);
  for (size_t i = 0; i < plan->step_count; i++) {
    memset(run->scratch + i, 0, offsetof(Scratch, parents));
    run->scratch[i].seen.engine = engine;
  }
  for (size_t c = 0; c < plan->constant_count; c++) {
    word *cells = column(run, plan->constants[2 * c]), constant = (word)plan->constants[2 * c + 1];
    for (size_t i = 0; i < BATCH; i++) cells[i] = constant;
  }
}

int run_attempt(Run *run) { ATTEMPT(run->plan->steps->act(run, run->plan->steps, 1)); }

void run_end(Run *run) {
  Engine *engine = run->plan->engine;
  for (size_t i = 0; i < run->plan->step_count; i++)
    if (run->scratch[i].seen.cells) table_release(&run->scratch[i].seen);
  bool is_larger = block_size(run->scratch) > block_size(engine->spare_workspace);
  release(engine, is_larger ? engine->spare_workspace : run->scratch);
  if (is_larger) engine->spare_workspace = run->scratch;
}

size_t run_alone(const Plan *plan) {
  Run run;
  run_begin(&run, plan);
  int status = run_attempt(&run);
  run_end(&run);
  if (status) fail(status);
  return run.derived;
}

static size_t nanoseconds(const Engine *engine) {
  struct timespec now = {0};
  if (engine->is_profiling) clock_gettime(CLOCK_MONOTONIC, &now);
  return (size_t)now.tv_sec * 1000000000 + (size_t)now.tv_nsec;
}

void plan_run(Plan *plan) {
  size_t start = nanoseconds(plan->engine);
  charge(plan->engine, RUN_WORK);
  prepare(plan);
  plan->derived += is_worth_threads(plan) ? run_in_threads(plan) : run_alone(plan);
  plan->runs++;
  plan->nanoseconds += nanoseconds(plan->engine) - start;
}
