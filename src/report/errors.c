#include "report/errors.h"

#include "base/console.h"
#include "base/quote.h"

// The characters shown on either side of the caret, since a JSON graph may be one long line.
#define REACH 80

static const char *place_text(Context *cx, Loc at) {
  if (!at.source) return "mlxrun";
  const char *path = printable(cx, at.source->path);
  return at.line && !source_node(at) ? format_string(cx, "%s:%u:%u", path, at.line, at.column) : path;
}

static const char *message_text(Context *cx, const Error *error) {
  const char *node = source_node(error->at);
  return node ? format_string(cx, "node '%s': %s", node, error->message) : error->message;
}

const char *error_summary(Context *cx, const Error *error) {
  return error->at.source ? format_string(cx, "%s: %s", place_text(cx, error->at), message_text(cx, error))
                          : format_string(cx, "%s", error->message);
}

static const char *skip_characters(const char *at, const char *end, uint32_t count) {
  for (; at < end && count; count--)
    for (at++; at < end && (*at & 0xc0) == 0x80;) at++;
  return at;
}

static const char *shown(Context *cx, const char *start, const char *end) {
  Text text = {.cx = cx};
  for (const char *at = start; at < end; at++) {
    if (*at == '\t')
      text_append(&text, "    ");
    else
      text_append_bytes(&text, at, 1);
  }
  return printable(cx, text_string(&text));
}

static void print_source(Context *cx, Loc at) {
  size_t length;
  const char *line = source_line(at, &length);
  if (!line) return;
  uint32_t before = at.column ? at.column - 1 : 0, hidden = before > REACH ? before - REACH : 0;
  const char *end = line + length, *first = skip_characters(line, end, hidden);
  const char *caret = skip_characters(first, end, before - hidden),
             *last = skip_characters(caret, end, REACH);
  const char *left = format_string(cx, "%s%s", hidden ? "..." : "", shown(cx, first, caret));
  const char *margin = format_string(cx, "%5u", at.line);
  console_printf("%s | %s%s%s\n%*s | %*s%s^%s\n", margin, left, shown(cx, caret, last),
                 last < end ? "..." : "", display_width(margin), "", display_width(left), "",
                 console_style(STYLE_GREEN), console_style(STYLE_PLAIN));
}

typedef struct {
  Context cx;
  const Error *error;
} Printing;

static void print(void *argument) {
  Printing *p = argument;
  console_printf("%s%s: %serror:%s %s\n", console_style(STYLE_BOLD), place_text(&p->cx, p->error->at),
                 console_style(STYLE_RED), console_style(STYLE_PLAIN),
                 printable(&p->cx, message_text(&p->cx, p->error)));
  print_source(&p->cx, p->error->at);
}

void show_error(const Error *error) {
  Printing printing = {.error = error};
  if (!attempt(&printing.cx, print, &printing)) console_printf("mlxrun: error: out of memory\n");
  context_release(&printing.cx);
}
