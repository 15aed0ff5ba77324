/* What the planner needs to know of a table, from a sample of its rows. */

#include <math.h>

#include "core.h"

/* Among the rows that have the `constants` in the first `known` columns of `key`: how many rows share all of the key
 * with a typical one? That is how many a join can expect for each probe, and large groups count for more, as they do
 * there. It follows from the share of the sample's pairs that have equal keys. The sample is the same in every run. */
double estimate_matches(const Table *table, const size_t *key, size_t width, const word *constants, size_t known) {
  size_t size = 256 + (size_t)(8 * sqrt((double)table->visible)), bits = 1, matching = 0, equal_pairs = 0;
  bool is_exact = size >= table->visible;
  if (is_exact) size = table->visible;
  while ((size_t)1 << bits < 2 * size) bits++;
  struct { uint32_t hash, count; } *tally = allocate(table->engine, sizeof *tally << bits);
  for (size_t i = 0; i < size; i++) {
    size_t row = is_exact ? i : (uint64_t)hash_end(hash_more(1, i)) * table->visible >> 32, c = 0;
    const word *cells = row_cells(table, row);
    while (c < known && cells[key[c]] == constants[c]) c++;
    if (c < known || is_dead(table, row)) continue;
    uint64_t mixed = 0;
    for (; c < width; c++) mixed = hash_more(mixed, cells[key[c]]);
    uint32_t hash = hash_end(mixed), at = hash >> (32 - bits);
    while (tally[at].count && tally[at].hash != hash) at = (at + 1) & ((1u << bits) - 1);
    tally[at].hash = hash;
    equal_pairs += tally[at].count++;
    matching++;
  }
  release(table->engine, tally);
  if (is_exact) return matching ? 1 + 2.0 * (double)equal_pairs / (double)matching : 0;
  double rows = ((double)matching + 0.5) * (double)table->visible / (double)size;
  if (matching < 2) return width == known ? rows : 1;
  return fmax(1, rows * 2 * (double)equal_pairs / (double)matching / (double)(matching - 1));
}
