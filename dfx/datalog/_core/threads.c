/* Runs a plan on several threads.
 *
 * The rows that the first step scans are cut into pieces. Each thread takes piece after piece, and sets aside the rows
 * that it derives. Those are stored in the order of the pieces, so the table ends up exactly as it would with one
 * thread. That is done in waves of a few pieces for each thread, which bounds the memory of what is set aside. */

#include <pthread.h>
#include <time.h>

#include "core.h"

#define PIECES_PER_THREAD 8
#define LARGEST_PIECE 8192
#define STACK_BYTES (8u << 20)
#define WAIT_NANOSECONDS 20000000 /* between looks at Python's signals */

/* Threads share the symbols and records, which grow during a join. A step holds this for one batch. */
static pthread_rwlock_t values_lock = PTHREAD_RWLOCK_INITIALIZER;

void lock_values(Run *run, const Step *step) {
  if (!run->output || step->access == PRIVATE) return;
  (step->access == ADDS_VALUES ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&values_lock);
  run->holds_lock = true;
}

void unlock_values(Run *run) {
  if (run->holds_lock) pthread_rwlock_unlock(&values_lock);
  run->holds_lock = false;
}

typedef struct Team Team;

typedef struct {
  Team *team;
  pthread_t thread;
  Run run;
} Worker;

struct Team {
  const Plan *plan;
  Worker *workers;
  size_t worker_count;
  Table *outputs; /* for each piece of a wave */
  size_t first, last, piece_rows, piece_count, next_piece;
  pthread_mutex_t mutex; /* guards what follows */
  pthread_cond_t has_ended;
  size_t running;
  int status;
};

static void note_status(Team *team, int status) {
  if (!status || team->status) return;
  team->status = status;
  __atomic_store_n(&team->plan->engine->is_stopping, true, __ATOMIC_RELAXED);
}

static void *work(void *argument) {
  Team *team = ((Worker *)argument)->team;
  Run *run = &((Worker *)argument)->run;
  is_worker = true;
  int status = OK;
  while (!status) {
    size_t piece = __atomic_fetch_add(&team->next_piece, 1, __ATOMIC_RELAXED);
    if (piece >= team->piece_count) break;
    run->output = team->outputs + piece;
    run->first = LESSER(team->first + piece * team->piece_rows, team->last);
    run->last = LESSER(run->first + team->piece_rows, team->last);
    /* A thread's pieces are in order, so what its `step_distinct` drops is always in an earlier piece. */
    status = run_attempt(run);
    unlock_values(run);
  }
  pthread_mutex_lock(&team->mutex);
  note_status(team, status);
  team->running--;
  pthread_cond_signal(&team->has_ended);
  pthread_mutex_unlock(&team->mutex);
  return NULL;
}

static int attempt_to_poll(Engine *engine) { ATTEMPT(poll_python(engine)); }

/* Only this thread can handle Python's signals, so it does no joining. */
static void run_wave(Team *team) {
  Engine *engine = team->plan->engine;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, STACK_BYTES);
  pthread_mutex_lock(&team->mutex);
  size_t started = team->next_piece = 0;
  for (Worker *worker = team->workers; started < team->worker_count; worker++, started++)
    if (pthread_create(&worker->thread, &attributes, work, worker)) break;
  pthread_attr_destroy(&attributes);
  note_status(team, started ? OK : OUT_OF_MEMORY);
  for (team->running = started; team->running;) {
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + WAIT_NANOSECONDS) / 1000000000;
    until.tv_nsec = (until.tv_nsec + WAIT_NANOSECONDS) % 1000000000;
    if (pthread_cond_timedwait(&team->has_ended, &team->mutex, &until) && !team->status)
      note_status(team, attempt_to_poll(engine));
  }
  pthread_mutex_unlock(&team->mutex);
  while (started) pthread_join(team->workers[--started].thread, NULL);
  engine->is_stopping = false;
  if (team->status) fail(team->status);
}

static void run_waves(Team *team) {
  Engine *engine = team->plan->engine;
  const Step *last_step = team->plan->steps + team->plan->step_count - 1;
  team->workers = allocate(engine, engine->threads * sizeof(Worker));
  team->outputs = allocate(engine, team->piece_count * sizeof(Table));
  for (size_t i = 0; i < team->piece_count; i++)
    team->outputs[i] = (Table){.engine = engine, .arity = last_step->input_count};
  for (; team->worker_count < engine->threads; team->worker_count++) {
    team->workers[team->worker_count].team = team;
    run_begin(&team->workers[team->worker_count].run, team->plan);
  }
  for (; team->first < team->last; team->first += team->piece_count * team->piece_rows) {
    if (!last_step->subject) table_hash(last_step->table);
    run_wave(team);
    for (Table *output = team->outputs; output < team->outputs + team->piece_count; output++) {
      if (last_step->subject)
        table_feed(output, 0, output->count, merger_absorb, last_step->subject);
      else
        table_insert_all(last_step->table, output, 0, output->count);
      table_clear(output);
    }
  }
}

static int attempt_waves(Team *team) { ATTEMPT(run_waves(team)); }

bool is_worth_threads(const Plan *plan) {
  const Step *first = plan->steps;
  return plan->engine->threads > 1 && plan->is_parallel && first->act == step_scan &&
         row_limit(first) - first_row(first) >= plan->engine->rows_for_threads;
}

size_t run_in_threads(const Plan *plan) {
  Engine *engine = plan->engine;
  Team team = {.plan = plan, .first = first_row(plan->steps), .last = row_limit(plan->steps),
               .piece_count = engine->threads * PIECES_PER_THREAD,
               .mutex = PTHREAD_MUTEX_INITIALIZER, .has_ended = PTHREAD_COND_INITIALIZER};
  team.piece_rows = LESSER(LARGEST_PIECE, (team.last - team.first) / team.piece_count + 1);
  int status = attempt_waves(&team);
  size_t derived = 0;
  for (size_t i = 0; i < team.worker_count; i++) {
    derived += team.workers[i].run.derived;
    run_end(&team.workers[i].run);
  }
  for (size_t i = 0; team.outputs && i < team.piece_count; i++) table_release(team.outputs + i);
  release(engine, team.workers);
  release(engine, team.outputs);
  if (status) fail(status);
  return derived;
}
