/* Reads rows from lines of fields, plain or quoted as in RFC 4180. Symbols and the usual forms of numbers are read
 * here. Python parses any other field, once for each distinct text, and says what is wrong with a faulty one. */

#include <math.h>
#include <stdlib.h>

#include "core.h"

#define LONGEST_FLOAT 63

typedef struct {
  Text text;    /* without its quotes */
  size_t start; /* in the file */
  bool has_doubled_quotes;
} Field;

typedef struct {
  Reader *reader;
  const char *at, *end;
  size_t next_line;
  Field *fields; /* the first `width` of the line */
  size_t width;
  bool is_blank; /* whether every field of the line is */
  word *batch;
} Scanner;

static bool is_delimiter(const Scanner *scanner, const char *at) {
  const Reader *reader = scanner->reader;
  size_t length = reader->delimiter_length;
  if (*at != *reader->delimiter) return false;
  return length == 1 || ((size_t)(scanner->end - at) >= length && !memcmp(at, reader->delimiter, length));
}

/* The length of the line end at `at`, or 0 if there is none. */
static size_t line_end_length(const Scanner *scanner, const char *at) {
  if (*at == (char)scanner->reader->line_end) return 1;
  if (*at != '\r') return 0;
  return at + 1 == scanner->end ? 1 : at[1] == '\n' ? 2 : 0;
}

/* For Soufflé, a comma between square brackets separates no fields. */
static Field scan_plain_field(Scanner *scanner) {
  const char *start = scanner->at, *at = start;
  for (ptrdiff_t depth = 0; at < scanner->end && !line_end_length(scanner, at); at++) {
    if (depth <= 0 && is_delimiter(scanner, at)) break;
    if (scanner->reader->keeps_brackets) depth += (*at == '[') - (*at == ']');
  }
  scanner->at = at;
  return (Field){.text = {start, (size_t)(at - start)}};
}

static Field scan_quoted_field(Scanner *scanner) {
  const char *start = scanner->at + 1, *at = start, *end = scanner->end;
  bool has_doubled_quotes = false;
  for (;; at++) {
    if (at == end) fail(UNCLOSED_QUOTE);
    scanner->next_line += *at == (char)scanner->reader->line_end;
    if (*at != '"') continue;
    if (at + 1 == end || at[1] != '"') break;
    has_doubled_quotes = true;
    at++;
  }
  scanner->at = at + 1;
  if (at + 1 < end && !line_end_length(scanner, at + 1) && !is_delimiter(scanner, at + 1)) fail(UNCLOSED_QUOTE);
  return (Field){.text = {start, (size_t)(at - start)}, .has_doubled_quotes = has_doubled_quotes};
}

static bool is_blank(Text text) {
  for (size_t i = 0; i < text.length; i++)
    if (text.bytes[i] != ' ' && (text.bytes[i] < '\t' || text.bytes[i] > '\r')) return false;
  return true;
}

static void scan_line(Scanner *scanner) {
  Reader *reader = scanner->reader;
  reader->line = scanner->next_line++;
  reader->line_start = (size_t)(scanner->at - reader->text);
  scanner->is_blank = true;
  for (reader->fields = 0;; scanner->at += reader->delimiter_length) {
    size_t start = (size_t)(scanner->at - reader->text);
    bool is_quoted = reader->is_quoted && scanner->at < scanner->end && *scanner->at == '"';
    Field field = is_quoted ? scan_quoted_field(scanner) : scan_plain_field(scanner);
    field.start = start;
    scanner->is_blank = scanner->is_blank && is_blank(field.text);
    if (reader->fields < scanner->width) {
      scanner->fields = reserve(reader->table->engine, scanner->fields, (reader->fields + 1) * sizeof(Field));
      scanner->fields[reader->fields] = field;
    }
    reader->fields++;
    if (scanner->at == scanner->end) return;
    size_t line_end = line_end_length(scanner, scanner->at);
    scanner->at += line_end;
    if (line_end) return;
  }
}

static word intern_field(Symbols *symbols, const Field *field) {
  if (!field->has_doubled_quotes) return symbols_intern(symbols, field->text);
  char *draft = symbols_draft(symbols, field->text.length);
  size_t length = 0;
  for (size_t i = 0; i < field->text.length; i += 1 + (field->text.bytes[i] == '"'))
    draft[length++] = field->text.bytes[i];
  return symbols_intern_draft(symbols, length);
}

/* Only a finite decimal. Under a locale with another decimal point, `strtod` stops short and Python takes over. */
static bool parse_float(Text text, word *cell) {
  char copy[LONGEST_FLOAT + 1], *end;
  if (!text.length || text.length > LONGEST_FLOAT) return false;
  memcpy(copy, text.bytes, text.length);
  copy[text.length] = '\0';
  if (strspn(copy, "0123456789+-.eE") != text.length) return false;
  *cell = as_word((real)strtod(copy, &end));
  return !*end && isfinite(as_real(*cell));
}

static word parse_in_python(Reader *reader, size_t number, const Field *field) {
  Engine *engine = reader->table->engine;
  Symbols *texts = reader->texts[number];
  size_t known = texts->count, arity = reader->table->arity;
  word text = intern_field(texts, field);
  if (text == known) {
    reader->field_start = field->start;
    reader->parsed = reserve(engine, reader->parsed, texts->count * arity * sizeof(word));
    word *cell = reader->parsed + text * arity + number;
    call_python(engine, reader->formats[number].function, (const word *[]){&text}, cell, 1);
  }
  return reader->parsed[text * arity + number];
}

static word parse_field(Reader *reader, size_t number, const Field *field) {
  size_t kind = reader->formats[number].kind;
  Text text = field->text;
  word cell = 0;
  if (kind == SYMBOL) return intern_field(reader->table->engine->symbols, field);
  if (kind <= UNSIGNED && text.length && parse_integer(text, kind == SIGNED, &cell) == text.length) return cell;
  if (kind == FLOAT && parse_float(text, &cell)) return cell;
  return parse_in_python(reader, number, field);
}

static void read_lines(Scanner *scanner) {
  Reader *reader = scanner->reader;
  Table *table = reader->table;
  const word *columns[table->arity + 1];
  scanner->batch = reallocate(table->engine, NULL, table->arity * BATCH * sizeof(word));
  for (size_t c = 0; c <= table->arity; c++) columns[c] = scanner->batch + c * BATCH;
  bool is_all_text = true;
  for (size_t c = 0; c < table->arity; c++) {
    is_all_text = is_all_text && reader->formats[c].kind == SYMBOL;
    if (reader->formats[c].field >= scanner->width) scanner->width = reader->formats[c].field + 1;
  }
  if (reader->has_header && scanner->at < scanner->end) scan_line(scanner);
  size_t count = 0;
  while (scanner->at < scanner->end) {
    scan_line(scanner);
    /* A blank line is skipped, unless it can be a row of empty symbols. */
    if (scanner->is_blank && !(is_all_text && (table->arity <= 1 || reader->fields > 1))) continue;
    if (reader->fields < scanner->width) fail(TOO_FEW_FIELDS);
    for (size_t c = 0; c < table->arity; c++)
      scanner->batch[c * BATCH + count] = parse_field(reader, c, scanner->fields + reader->formats[c].field);
    if (++count == BATCH) table_insert(table, columns, BATCH, NULL), count = 0;
  }
  if (count) table_insert(table, columns, count, NULL);
}

static int attempt_to_read(Scanner *scanner) { ATTEMPT(read_lines(scanner)); }

/* Adds the rows of the reader's text to its table. Fields past the last that a column takes are ignored. */
void read_rows(Reader *reader) {
  Engine *engine = reader->table->engine;
  Scanner scanner = {.reader = reader, .at = reader->text, .end = reader->text + reader->length, .next_line = 1};
  int status = attempt_to_read(&scanner);
  release(engine, scanner.fields);
  release(engine, scanner.batch);
  release(engine, reader->parsed);
  if (status) fail(status);
}
