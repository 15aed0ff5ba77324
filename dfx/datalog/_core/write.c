/* Writes rows as lines of fields. Python formats what is no number or symbol. */

#include <math.h>
#include <stdio.h>

#include "core.h"

/* Room for `length` more bytes. */
static char *extend(Writer *writer, size_t length) {
  if (writer->length + length > writer->capacity) {
    writer->text = reserve(writer->table->engine, writer->text, writer->length + length);
    writer->capacity = block_size(writer->text);
  }
  return writer->text + writer->length;
}

static void write_bytes(Writer *writer, Text text) {
  if (text.length) memcpy(extend(writer, text.length), text.bytes, text.length);
  writer->length += text.length;
}

static void write_text(Writer *writer, Text text) {
  if (!writer->is_quoted) {
    write_bytes(writer, text);
    return;
  }
  char *out = extend(writer, 2 * text.length + 2);
  *out++ = '"';
  for (size_t i = 0; i < text.length; i++)
    if ((*out++ = text.bytes[i]) == '"') *out++ = '"';
  *out++ = '"';
  writer->length = (size_t)(out - writer->text);
}

/* With the digits that read back exactly, and with a point whatever the locale is. */
static size_t format_float(char *out, word cell) {
  if (isnan(as_real(cell))) return (size_t)snprintf(out, MAX_NUMERAL, "%s", cell >= SIGN_BIT ? "-nan" : "nan");
  size_t length = (size_t)snprintf(out, MAX_NUMERAL, "%.*g", WORD_BITS == 32 ? 9 : 17, (double)as_real(cell));
  char *comma = memchr(out, ',', length);
  if (comma) *comma = '.';
  return length;
}

static void write_field(Writer *writer, size_t kind, word cell) {
  if (kind >= SYMBOL) {
    write_text(writer, symbol_text(kind == SYMBOL ? writer->table->engine->symbols : writer->texts, cell));
    return;
  }
  char *out = extend(writer, MAX_NUMERAL);
  writer->length += kind == FLOAT ? format_float(out, cell) : format_integer(out, cell, kind == SIGNED);
}

static void write_batch(Writer *writer, const uint32_t *rows, size_t count) {
  const Table *table = writer->table;
  for (size_t c = 0; c < table->arity; c++) {
    word *fields = writer->batch + c * BATCH, cells[BATCH];
    bool is_other = writer->formats[c].kind == OTHER;
    for (size_t i = 0; i < count; i++) (is_other ? cells : fields)[i] = row_cells(table, rows[i])[c];
    if (is_other) call_python(table->engine, writer->formats[c].function, (const word *[]){cells}, fields, count);
  }
  for (size_t i = 0; i < count; i++) {
    for (size_t c = 0; c < table->arity; c++) {
      write_field(writer, writer->formats[c].kind, writer->batch[c * BATCH + i]);
      bool is_last = c + 1 == table->arity;
      write_bytes(writer, is_last ? (Text){"\n", 1} : (Text){writer->delimiter, writer->delimiter_length});
    }
  }
}

/* Replaces the writer's text by that of `rows`. */
void write_rows(Writer *writer, const uint32_t *rows, size_t count) {
  writer->length = 0;
  writer->batch = reserve(writer->table->engine, writer->batch, writer->table->arity * BATCH * sizeof(word));
  for (size_t first = 0; first < count; first += BATCH) write_batch(writer, rows + first, LESSER(BATCH, count - first));
}

void writer_release(Writer *writer) {
  release(writer->table->engine, writer->text);
  release(writer->table->engine, writer->batch);
}
