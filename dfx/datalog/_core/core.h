/* The native core of the Datalog engine. It stores rows and runs the plans that Python makes.
 *
 * It is built twice, with WORD_BITS set to 32 and to 64. Python owns every `struct` of this header and learns their
 * fields, and the values of the enums, by reading it (library.py). So each field is a pointer or a size_t, each enum
 * counts from 0, and a struct of zeros is empty. What its pointers hold is freed by the struct's `_release` function.
 *
 * An error does not return: `fail` jumps to the innermost ATTEMPT. Each function that Python calls has one (api.c). */

#ifndef DFX_CORE_H
#define DFX_CORE_H

#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* A cell: a number, the bits of a float, or the number of an interned symbol, record or Python object. */
#if WORD_BITS == 32
typedef uint32_t word;
typedef int32_t signed_word;
typedef float real;
#else
typedef uint64_t word;
typedef int64_t signed_word;
typedef double real;
#endif

#define SIGN_BIT ((word)1 << (WORD_BITS - 1))
#define BATCH 512 /* how many rows a step takes at once: enough to hide cache misses, and few enough to stay cached */
#define NO_ROW UINT32_MAX
#define INLINE static inline __attribute__((always_inline))
#define LESSER(a, b) ((a) < (b) ? (a) : (b))

/* Calls an INLINE function with a constant as its first argument where `width` is small, so that its loops unroll. */
#define BY_WIDTH(function, width, ...)       \
  switch (width) {                           \
    case 1: function(1, __VA_ARGS__); break; \
    case 2: function(2, __VA_ARGS__); break; \
    case 3: function(3, __VA_ARGS__); break; \
    case 4: function(4, __VA_ARGS__); break; \
    default: function(width, __VA_ARGS__);   \
  }

typedef const word *const *Columns; /* a batch of rows, as one array for each column */
typedef struct Engine Engine;
typedef struct Request Request;
typedef struct Symbols Symbols;
typedef struct Table Table;
typedef struct Index Index;
typedef struct Format Format;
typedef struct Operation Operation;
typedef struct Step Step;
typedef struct Plan Plan;
typedef struct Fold Fold;
typedef struct Merger Merger;
typedef struct Member Member;
typedef struct Version Version;
typedef struct Stratum Stratum;
typedef struct Reader Reader;
typedef struct Writer Writer;
typedef void Callback(Request *request);

INLINE real as_real(word bits) {
  real number;
  memcpy(&number, &bits, sizeof number);
  return number;
}

INLINE word as_word(real number) {
  word bits;
  memcpy(&bits, &number, sizeof bits);
  return bits;
}

INLINE uint64_t hash_more(uint64_t hash, uint64_t cell) {
  return ((hash << 32 | hash >> 32) ^ cell) * 0x9E3779B97F4A7C15u;
}

INLINE uint32_t hash_end(uint64_t hash) { return (uint32_t)((hash ^ hash >> 32) * 0xD6E8FEB86659FD93u >> 32); }

INLINE uint32_t hash_row(size_t width, Columns columns, size_t i) {
  uint64_t hash = 0;
  for (size_t c = 0; c < width; c++) hash = hash_more(hash, columns[c][i]);
  return hash_end(hash);
}

INLINE bool equals_row(size_t width, const word *cells, Columns columns, size_t i) {
  word difference = 0;
  for (size_t c = 0; c < width; c++) difference |= cells[c] ^ columns[c][i];
  return !difference;
}

/* ---- engine.c: memory, work, errors, and calls to Python */

enum Status {
  OK,
  FINISHED,        /* a search has found what it wanted, or another thread has failed */
  PYTHON_FAILED,   /* Python has the exception */
  OUT_OF_MEMORY,
  TOO_MUCH_WORK,
  TOO_MANY_ROWS,   /* the `culprit` is the table */
  TABLE_IS_FULL,   /* rows are numbered with 32 bits */
  BAD_OPERAND,     /* the `culprit` is the operation */
  TOO_FEW_FIELDS,
  UNCLOSED_QUOTE,
};

struct Engine {
  Callback *python;
  Symbols *symbols;
  size_t threads, rows_for_threads; /* a join that starts from fewer rows gets one thread */
  size_t is_profiling;
  size_t round;
  size_t memory, max_memory; /* in bytes */
  size_t work, max_work;     /* a unit is about one row through one step */
  size_t poll, next_poll;    /* the Python function that handles signals, and the `work` at which it is next due */
  size_t is_stopping;        /* tells the threads of a join to give up */
  const void *culprit;
  size_t operand;
  void *spare_workspace;
};

/* Asks the Python function with the number `function` to fill `output` from `inputs`, for `count` rows. */
struct Request {
  size_t function, count;
  Columns inputs;
  word *output;
  size_t is_done;
};

extern _Thread_local sigjmp_buf *catcher;
extern _Thread_local int failure;
extern _Thread_local bool is_worker;

/* The whole body of a function that runs `statement` and returns a Status. */
#define ATTEMPT(statement)             \
  sigjmp_buf here, *outer = catcher;   \
  catcher = &here;                     \
  if (!sigsetjmp(here, 0)) {           \
    statement;                         \
    failure = OK;                      \
  }                                    \
  catcher = outer;                     \
  return failure

_Noreturn void fail(int status);
void *allocate(Engine *engine, size_t bytes); /* filled with zeros */
void *reallocate(Engine *engine, void *block, size_t bytes);
void release(Engine *engine, void *block);
size_t block_size(const void *block);
void *reserve(Engine *engine, void *block, size_t bytes);
void poll_python(Engine *engine);
void charge(Engine *engine, size_t work);
void call_python(Engine *engine, size_t function, Columns inputs, word *output, size_t count);
void engine_release(Engine *engine);

/* ---- symbols.c: interned strings of bytes */

struct Symbols {
  Engine *engine;
  size_t count;
  char *text;     /* every symbol, one after the other */
  size_t *starts; /* where each one starts, and where the last ends */
  uint32_t *hashes, *slots;
  size_t slot_bits;
};

typedef struct {
  const char *bytes;
  size_t length;
} Text;

INLINE Text symbol_text(const Symbols *symbols, word symbol) {
  return (Text){symbols->text + symbols->starts[symbol], symbols->starts[symbol + 1] - symbols->starts[symbol]};
}

char *symbols_draft(Symbols *symbols, size_t length);
word symbols_intern_draft(Symbols *symbols, size_t length);
word symbols_intern(Symbols *symbols, Text text);
int compare_texts(Text left, Text right);
void symbols_release(Symbols *symbols);

/* ---- table.c: a set of rows */

struct Table {
  Engine *engine;
  size_t arity;
  size_t count;        /* of the rows, live or dead, which are numbered in the order of their insertion */
  size_t old, visible; /* joins read the rows before `visible`; those from `old` on came in the latest round */
  size_t dead_count;
  size_t limit;        /* unless it is 0, the table may hold only fewer live rows than this... */
  size_t on_limit;     /* ...or else this Python function must make room; without one, it is an error */
  word *cells;
  uint8_t *dead;       /* a flag for each row, once any has been removed */
  size_t capacity;
  uint32_t *slots;     /* the hash table of the first `hashed` rows */
  size_t slot_bits, hashed;
  Index *indexes;
};

INLINE bool is_dead(const Table *table, size_t row) { return table->dead && table->dead[row]; }
INLINE word *row_cells(const Table *table, size_t row) { return table->cells + row * table->arity; }

typedef void Consumer(void *receiver, Columns columns, size_t count);

void table_hash(Table *table);
void table_find(const Table *table, Columns columns, size_t count, uint32_t *rows);
void table_insert(Table *table, Columns columns, size_t count, uint32_t *rows);
word *table_append(Table *table, size_t count);
void table_check_limit(Table *table);
void table_kill(Table *table, size_t row);
void table_feed(const Table *table, size_t first, size_t last, Consumer *consume, void *receiver);
void table_insert_all(Table *table, const Table *source, size_t first, size_t last);
void table_remove_all(Table *table, const Table *source);
void table_compact(Table *table);
void table_clear(Table *table);
void table_release(Table *table);

/* ---- sort.c: the order of cells and of rows */

enum Kind { SIGNED, UNSIGNED, FLOAT, SYMBOL, OTHER };

/* How to read, order or write the cells of one column. */
struct Format {
  size_t kind;
  size_t function; /* in Python, for what the core cannot do itself */
  size_t field;    /* of a line that is read */
};

typedef struct {
  word key;
  uint32_t row;
} Pair;

word sort_key(size_t kind, word cell);
void sort_pairs(Pair *pairs, Pair *spare, size_t count);
void sort_rows(const Table *table, const Format *formats, uint32_t *order);

/* ---- index.c: the rows of a table by some of their columns */

typedef struct {
  uint32_t count;
  uint32_t start; /* in the index's `rows`; but see `holds_row` */
} Group;

struct Index {
  Table *table;
  Index *next;
  const size_t *key; /* the numbers of the columns */
  size_t width;
  size_t is_sorted, low, high, kind; /* a sorted index also finds the rows by bounds on the columns `low` and `high` */
  size_t indexed;                    /* how many of the table's rows it has */
  char *slots;                       /* a hash table: each slot is a Group and then its key */
  size_t slot_bits, groups;
  uint32_t *rows, *free_blocks;
  size_t used;
  word *lows, *highs; /* beside `rows`, if sorted */
  size_t has_runs;
};

/* The one row of a group in an unsorted index is its `start`, which saves a cache miss. */
INLINE bool holds_row(const Index *index, Group group) { return group.count == 1 && !index->is_sorted; }

void index_update(Index *index, size_t count);
void index_find(const Index *index, Columns keys, size_t count, Group *groups);
bool index_has_live_row(const Index *index, Group group, size_t limit);
word bound_key(size_t kind, word cell);
Group index_next_range(const Index *index, Group *rest, word at_least, word at_most);
void index_release(Index *index);

/* ---- statistics.c */

double estimate_matches(const Table *table, const size_t *key, size_t width, const word *constants, size_t known);

/* ---- arithmetic.c and strings.c: the operators, each on a batch */

typedef void Operator(const Operation *operation, Columns in, word *restrict out, size_t count);

struct Operation {
  Operator *apply;
  Engine *engine;
  size_t arity;
  size_t function; /* in Python: the operator itself, if that is `python`, or else what explains a BAD_OPERAND */
};

/* Defines an exported Operator that gives `expression` for each row `i`. */
#define OPERATOR(name, expression)                                                              \
  void operator_##name(const Operation *operation, Columns in, word *restrict out, size_t count) { \
    (void)operation, (void)in;                                                                  \
    for (size_t i = 0; i < count; i++) out[i] = (word)(expression);                             \
  }

Operator operator_python;
_Noreturn void reject_operand(const Operation *operation, word operand);
word apply_to_pair(const Operation *operation, word left, word right);

/* ---- numerals.c: integers as text */

#define MAX_NUMERAL 32 /* bytes, for a float too */

size_t parse_integer(Text text, bool is_signed, word *number);
size_t format_integer(char *out, word number, bool is_signed);

/* ---- plan.c, steps.c and threads.c: a rule's body as a pipeline of steps */

enum Rows { ALL_ROWS, OLD_ROWS, NEW_ROWS };
enum Access { PRIVATE, READS_VALUES, ADDS_VALUES }; /* to the symbols and records, which threads share */
enum RangeFlag { AT_LEAST, ABOVE, AT_MOST, BELOW, EVERY_ROW, LEAST_ROW, GREATEST_ROW }; /* the numbers of bits */

typedef struct Run Run;
typedef void Action(Run *run, const Step *step, size_t count);

struct Step {
  Action *act;
  Table *table;
  Index *index;
  void *subject; /* the Operation, Fold or Merger */
  size_t rows, access;
  size_t option; /* see each action */
  /* Columns of the workspace: the inputs, then (field, column) for each output, then (from, to) for each column that
   * later steps still need. */
  const size_t *columns;
  size_t input_count, output_count, carried_count;
};

struct Plan {
  Engine *engine;
  const Step *steps;
  size_t step_count, column_count;
  const size_t *constants; /* (column, cell) for each */
  size_t constant_count;
  size_t is_parallel;
  size_t runs, nanoseconds, derived; /* for the profile */
};

/* What one step of one run keeps while the later steps work. */
typedef struct {
  Table seen;
  size_t tried, repeated, pause; /* these four are `step_distinct`'s */
  uint32_t parents[BATCH], rows[BATCH];
  Group groups[BATCH];
} Scratch;

/* One thread's execution of a plan. Python never sees one. */
struct Run {
  const Plan *plan;
  Scratch *scratch;
  word *workspace;
  size_t derived;
  Table *output;      /* in a thread: where the last step puts its rows instead... */
  size_t first, last; /* ...and which rows the first step scans */
  bool holds_lock;
};

#define COLUMN_STRIDE (BATCH + 16) /* not a power of two, so that columns do not compete for the same cache sets */

INLINE word *column(const Run *run, size_t number) { return run->workspace + number * COLUMN_STRIDE; }
INLINE Scratch *scratch_of(const Run *run, const Step *step) { return run->scratch + (step - run->plan->steps); }
INLINE const size_t *outputs_of(const Step *step) { return step->columns + step->input_count; }

/* Declares `name` as the Columns that are the step's inputs. */
#define INPUTS(name, run, step)            \
  const word *name[(step)->input_count + 1]; \
  name[(step)->input_count] = NULL;          \
  for (size_t c = 0; c < (step)->input_count; c++) name[c] = column(run, (step)->columns[c])

Action step_scan, step_contains, step_insert, step_aggregate;
void proceed(Run *run, const Step *step, size_t count);
void run_begin(Run *run, const Plan *plan);
int run_attempt(Run *run);
void run_end(Run *run);
size_t first_row(const Step *step);
size_t row_limit(const Step *step);
void plan_run(Plan *plan);
size_t run_alone(const Plan *plan); /* this and the next give the number of rows derived */
size_t run_in_threads(const Plan *plan);
bool is_worth_threads(const Plan *plan);
void lock_values(Run *run, const Step *step);
void unlock_values(Run *run);

/* ---- aggregate.c */

enum Start { FROM_ZERO, FROM_FIRST_VALUE, FROM_LAST_KEY };

struct Fold {
  Plan *body;
  Table *groups;            /* each binding of the outer variables so far; those before `old` have their totals */
  Table *solutions;         /* (group, ..., value), if the body's solutions must be made distinct or sorted */
  const Format *order;      /* of the solutions, if it matters */
  const Operation *combine; /* none for a count or a mean */
  size_t start, needs_only_one;
  size_t is_mean, kind; /* of the values of a mean */
  word *totals, *counts;
  double *sums; /* of a mean */
  uint32_t *sorted;
};

void fold_release(Fold *fold);

/* ---- merge.c: relations that keep other rows than those derived */

struct Merger {
  Table *table, *keys;
  const size_t *columns; /* of the table: those of the key, then those of the values */
  size_t value_count;
  const Operation **joins, **widenings; /* for each value; an equivalence has neither */
  size_t joins_first_value;             /* whether a key's first value is joined with itself, to normalize it */
  size_t pairs;                         /* of an equivalence */
  word *values;                         /* for each key */
  void *states;
  uint32_t *changed;
  size_t changed_count, clock;
};

Consumer merger_absorb;
void merger_commit(Merger *merger);
void merger_compact(Merger *merger);
void merger_release(Merger *merger);
void choose_rows(Table *table, Index **domains, size_t domain_count, const Table *candidates, const uint32_t *order);

/* ---- rounds.c: semi-naive evaluation */

enum Phase { DERIVE, DROP_NEW_ROWS, DROP_OLD_ROWS };

struct Member {
  Table *table;
  Merger *merger;
  Table *dominated;  /* where its subsumption rules put their rows */
  size_t size_limit; /* the recursion ends once it has this many rows */
};

/* A recursive rule, with one of its atoms reading only the new rows. */
struct Version {
  size_t phase;
  Table *delta;
  Table **reads;     /* the stratum's tables that its other atoms read... */
  size_t *replan_at; /* ...and for each, the size from which the plan may be stale */
  size_t read_count;
  Plan *plan;
  size_t work; /* since it was planned */
};

struct Stratum {
  Engine *engine;
  Member *members;
  Version *versions;
  size_t member_count, version_count;
  size_t planner;                   /* the Python function that gives a version, by its number, a plan */
  size_t worth_planning;            /* a version that costs less work than this keeps a stale plan */
  size_t before_merge, after_merge; /* Python functions, or 0 */
};

void stratum_run(Stratum *stratum);

/* ---- read.c and write.c: rows as delimited text */

struct Reader {
  Table *table;
  const Format *formats;
  const char *text, *delimiter;
  size_t length, delimiter_length;
  size_t line_end, is_quoted, has_header, keeps_brackets;
  Symbols **texts;                 /* for each column, the fields that Python has parsed... */
  word *parsed;                    /* ...and their cells */
  size_t line, line_start, fields; /* where the reader is, and how many fields that line has */
  size_t field_start;
};

struct Writer {
  const Table *table;
  const Format *formats;
  const char *delimiter;
  size_t delimiter_length, is_quoted;
  Symbols *texts; /* where Python puts the fields that it formats */
  char *text;
  size_t length, capacity;
  word *batch;
};

void read_rows(Reader *reader);
void write_rows(Writer *writer, const uint32_t *rows, size_t count);
void writer_release(Writer *writer);

#endif
