/* What Python calls, apart from the `_release` functions. Each gives a Status. */

#include "core.h"

int dfx_intern(Symbols *symbols, const char *bytes, size_t length, word *symbol) {
  ATTEMPT(*symbol = symbols_intern(symbols, (Text){bytes, length}));
}

/* Adds `count` rows, given as one column after the other. `rows` gets their numbers, unless it is NULL. */
static void insert_columns(Table *table, const word *cells, size_t count, uint32_t *rows) {
  const word *columns[table->arity + 1];
  columns[table->arity] = NULL;
  for (size_t first = 0; first < count; first += BATCH) {
    for (size_t c = 0; c < table->arity; c++) columns[c] = cells + c * count + first;
    table_insert(table, columns, LESSER(BATCH, count - first), rows ? rows + first : NULL);
  }
}

int dfx_insert(Table *table, const word *cells, size_t count, uint32_t *rows) {
  ATTEMPT(insert_columns(table, cells, count, rows));
}

static void find_row(Table *table, const word *cells, uint32_t *row) {
  const word *columns[table->arity + 1];
  columns[table->arity] = NULL;
  for (size_t c = 0; c < table->arity; c++) columns[c] = cells + c;
  table_hash(table);
  table_find(table, columns, 1, row);
}

int dfx_find(Table *table, const word *cells, uint32_t *row) { ATTEMPT(find_row(table, cells, row)); }

/* Copies the cells of `rows` out, row after row. */
int dfx_gather(const Table *table, const uint32_t *rows, size_t count, word *cells) {
  for (size_t i = 0; table->arity && i < count; i++)
    memcpy(cells + i * table->arity, row_cells(table, rows[i]), table->arity * sizeof(word));
  return OK;
}

int dfx_insert_all(Table *table, const Table *source, size_t first, size_t last) {
  ATTEMPT(table_insert_all(table, source, first, last));
}

int dfx_absorb_all(Merger *merger, const Table *source) {
  ATTEMPT(table_feed(source, 0, source->count, merger_absorb, merger));
}

int dfx_choose(Table *table, Index **domains, size_t domain_count, const Table *candidates, const uint32_t *order) {
  ATTEMPT(choose_rows(table, domains, domain_count, candidates, order));
}

int dfx_estimate(const Table *table, const size_t *key, size_t width, const word *constants, size_t known,
                 double *rows) {
  ATTEMPT(*rows = estimate_matches(table, key, width, constants, known));
}

int dfx_apply(const Operation *operation, size_t left, size_t right, word *result) {
  ATTEMPT(*result = apply_to_pair(operation, (word)left, (word)right));
}

int dfx_clear(Table *table) { ATTEMPT(table_clear(table)); }
int dfx_compact(Table *table) { ATTEMPT(table_compact(table)); }
int dfx_sort(const Table *table, const Format *formats, uint32_t *order) { ATTEMPT(sort_rows(table, formats, order)); }
int dfx_run_plan(Plan *plan) { ATTEMPT(plan_run(plan)); }
int dfx_run_stratum(Stratum *stratum) { ATTEMPT(stratum_run(stratum)); }
int dfx_read(Reader *reader) { ATTEMPT(read_rows(reader)); }
int dfx_write(Writer *writer, const uint32_t *rows, size_t count) { ATTEMPT(write_rows(writer, rows, count)); }
