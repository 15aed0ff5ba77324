/* Semi-naive evaluation of a stratum, once its given rows and those of its rules that are not recursive are in.
 *
 * In each round, a rule runs once for each of its recursive atoms that has new rows. Python is called only to plan such
 * a version of a rule, when it first has rows to read and whenever they have multiplied. */

#include "core.h"

#define ROUND_WORK 16
#define FEW_DEAD_ROWS 64

static bool has_new_rows(const Table *table) {
  for (size_t row = table->old; row < table->visible; row++)
    if (!is_dead(table, row)) return true;
  return false;
}

static void run_version(Stratum *stratum, size_t number) {
  Version *version = stratum->versions + number;
  size_t new_rows = version->delta->visible - version->delta->old;
  bool is_stale = !version->plan;
  for (size_t i = 0; i < version->read_count; i++) {
    size_t size = version->reads[i]->visible - version->reads[i]->dead_count;
    if (!size) return;
    is_stale |= size >= version->replan_at[i] && version->work + new_rows * size >= stratum->worth_planning;
  }
  if (is_stale) {
    call_python(stratum->engine, stratum->planner, NULL, NULL, number);
    version->work = 0;
  }
  size_t before = stratum->engine->work;
  plan_run(version->plan);
  version->work += stratum->engine->work - before;
}

static void run_phase(Stratum *stratum, size_t phase) {
  for (size_t i = 0; i < stratum->version_count; i++)
    if (stratum->versions[i].phase == phase && has_new_rows(stratum->versions[i].delta)) run_version(stratum, i);
}

static void subsume(Stratum *stratum, size_t phase) {
  run_phase(stratum, phase);
  for (Member *member = stratum->members; member < stratum->members + stratum->member_count; member++) {
    if (!member->dominated || !member->dominated->count) continue;
    table_remove_all(member->table, member->dominated);
    table_clear(member->dominated);
  }
}

/* Makes the round's rows visible. Gives whether there is to be another round. */
static bool end_round(Stratum *stratum) {
  Engine *engine = stratum->engine;
  Member *members = stratum->members, *end = members + stratum->member_count;
  bool subsumes = false, has_grown = false, is_full = false;
  if (stratum->before_merge) call_python(engine, stratum->before_merge, NULL, NULL, 0);
  for (Member *member = members; member < end; member++) {
    if (member->merger) merger_commit(member->merger);
    member->table->old = engine->round ? member->table->visible : 0;
    member->table->visible = member->table->count;
    subsumes |= member->dominated != NULL;
  }
  /* First the new rows that any row dominates go, and then the old rows that a remaining new one dominates. */
  if (subsumes) subsume(stratum, DROP_NEW_ROWS);
  if (subsumes && engine->round) subsume(stratum, DROP_OLD_ROWS);
  for (Member *member = members; member < end; member++) {
    Table *table = member->table;
    size_t live = table->count - table->dead_count;
    if (table->dead_count > live + FEW_DEAD_ROWS) {
      if (member->merger)
        merger_compact(member->merger);
      else
        table_compact(table);
    }
    has_grown |= has_new_rows(table);
    is_full |= (member->merger && !member->merger->joins ? member->merger->pairs : live) >= member->size_limit;
  }
  if (stratum->after_merge) call_python(engine, stratum->after_merge, NULL, NULL, 0);
  charge(engine, ROUND_WORK + stratum->member_count + stratum->version_count);
  return has_grown && !is_full;
}

void stratum_run(Stratum *stratum) {
  while (end_round(stratum)) {
    stratum->engine->round++;
    run_phase(stratum, DERIVE);
  }
}
