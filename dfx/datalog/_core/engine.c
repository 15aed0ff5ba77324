/* What all parts of a run share: its memory and its work, each counted against a limit, and the way back to Python. */

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core.h"

#define HEADER 16             /* before each block, for its size; this keeps the block aligned */
#define HUGE_PAGE (2u << 20)
#define POLL_EVERY (1u << 21) /* units of work, which take some milliseconds */
#define PYTHON_CALL 500       /* the work of a call to Python... */
#define PYTHON_ROW 100        /* ...and of each row that it gets */

_Thread_local sigjmp_buf *catcher;
_Thread_local int failure;
_Thread_local bool is_worker;

void fail(int status) {
  failure = status;
  siglongjmp(*catcher, 1);
}

size_t block_size(const void *block) { return block ? *(const size_t *)((const char *)block - HEADER) : 0; }

/* A large table is read at random, so with small pages most reads would also miss the processor's page cache. The
 * advice covers whole pages, since `realloc` must copy a mapping that has been split. */
static void prefer_huge_pages(char *start, size_t bytes) {
#ifdef MADV_HUGEPAGE
  size_t before = (uintptr_t)start % (size_t)getpagesize();
  madvise(start - before, before + bytes, MADV_HUGEPAGE);
#else
  (void)start, (void)bytes;
#endif
}

static void *resize(Engine *engine, void *block, size_t bytes, bool is_zeroed) {
  size_t growth = bytes - block_size(block);
  char *start = NULL;
  if (__atomic_add_fetch(&engine->memory, growth, __ATOMIC_RELAXED) <= engine->max_memory)
    start = is_zeroed ? calloc(1, HEADER + bytes) : realloc(block ? (char *)block - HEADER : NULL, HEADER + bytes);
  if (!start) {
    __atomic_sub_fetch(&engine->memory, growth, __ATOMIC_RELAXED);
    fail(OUT_OF_MEMORY);
  }
  /* A block that grows has room to spare, which a huge page may waste. */
  if (bytes >= (is_zeroed ? HUGE_PAGE : 4 * HUGE_PAGE)) prefer_huge_pages(start, HEADER + bytes);
  *(size_t *)start = bytes;
  return start + HEADER;
}

void *allocate(Engine *engine, size_t bytes) { return resize(engine, NULL, bytes, true); }

/* After a failure the block is as it was. */
void *reallocate(Engine *engine, void *block, size_t bytes) { return resize(engine, block, bytes, false); }

/* A block of at least `bytes`. It grows by half, so that appending takes constant time on average. */
void *reserve(Engine *engine, void *block, size_t bytes) {
  return block && bytes <= block_size(block) ? block : reallocate(engine, block, bytes + bytes / 2);
}

void release(Engine *engine, void *block) {
  if (!block) return;
  __atomic_sub_fetch(&engine->memory, block_size(block), __ATOMIC_RELAXED);
  free((char *)block - HEADER);
}

static void ask_python(Engine *engine, Request request) {
  engine->python(&request);
  if (!request.is_done) fail(PYTHON_FAILED);
}

void poll_python(Engine *engine) { ask_python(engine, (Request){.function = engine->poll}); }

/* Every loop that can be long passes here, so this is also where a run is interrupted. */
void charge(Engine *engine, size_t work) {
  size_t total = is_worker ? __atomic_add_fetch(&engine->work, work, __ATOMIC_RELAXED) : (engine->work += work);
  if (total > engine->max_work) fail(TOO_MUCH_WORK);
  if (is_worker) {
    if (__atomic_load_n(&engine->is_stopping, __ATOMIC_RELAXED)) fail(FINISHED);
  } else if (total > engine->next_poll) {
    engine->next_poll = total + POLL_EVERY;
    poll_python(engine);
  }
}

void call_python(Engine *engine, size_t function, Columns inputs, word *output, size_t count) {
  ask_python(engine, (Request){.function = function, .count = count, .inputs = inputs, .output = output});
  charge(engine, PYTHON_CALL + (inputs ? count * PYTHON_ROW : 0));
}

void engine_release(Engine *engine) {
  release(engine, engine->spare_workspace);
  engine->spare_workspace = NULL;
}
