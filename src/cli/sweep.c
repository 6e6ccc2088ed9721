#include "cli/sweep.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

enum { MAX_SHARDS = 1000000, MAX_RUNS = 1000000 };

// Commas inside brackets and quotes belong to a value.
static Words split_values(Context *cx, const char *word, const char *list) {
  Words values = {0};
  int depth = 0;
  char quote = 0;
  for (const char *start = list, *at = list;; at++) {
    if (!*at || (*at == ',' && !depth && !quote)) {
      start += strspn(start, " ");
      if (start == at) fail(cx, NOWHERE, "--sweep takes NAME=A,B,..., but '%s' has an empty value", word);
      PUSH(cx, &values, copy_string(cx, start, (size_t)(at - start)));
      if (!*at) return values;
      start = at + 1;
    } else if (quote) {
      quote = (char)(*at == quote ? 0 : quote);
    } else if (*at == '"' || *at == '\'') {
      quote = *at;
    } else {
      depth += (strchr("[({", *at) != NULL) - (strchr("])}", *at) != NULL);
    }
  }
}

static Setting parse_setting(Context *cx, const char *option, const char *word) {
  Setting setting;
  setting.value = split_name(cx, word, &setting.name);
  if (!setting.name) fail(cx, NOWHERE, "%s, not '%s'", option, word);
  return setting;
}

static Runs shard_of(Context *cx, const char *shard, Runs all) {
  char *rest = NULL;
  bool is_plain = !shard[strspn(shard, "0123456789/")];
  long part = strtol(shard, &rest, 10), parts = *rest == '/' ? strtol(rest + 1, &rest, 10) : -1;
  if (!is_plain || *rest || part < 1 || part > parts || parts > MAX_SHARDS)
    fail(cx, NOWHERE, "--shard takes I/N with I from 1 to N, not '%s'", shard);
  Runs runs = {0};
  for (size_t i = (size_t)part - 1; i < all.count; i += (size_t)parts) PUSH(cx, &runs, all.items[i]);
  return runs;
}

Runs runs_of(Context *cx, const Options *o) {
  size_t fixed = o->settings.count, count = fixed + o->sweeps.count, combinations = 1;
  Setting *settings = NEW_ARRAY(cx, Setting, count);
  Words *values = NEW_ARRAY(cx, Words, count);
  for (size_t i = 0; i < fixed; i++)
    settings[i] = parse_setting(cx, "--set takes NAME=VALUE", o->settings.items[i]);
  for (size_t i = fixed; i < count; i++) {
    const char *word = o->sweeps.items[i - fixed];
    settings[i] = parse_setting(cx, "--sweep takes NAME=A,B,...", word);
    for (size_t earlier = 0; earlier < i; earlier++)
      if (!strcmp(settings[earlier].name, settings[i].name))
        fail(cx, NOWHERE, "--sweep: '%s' is also given to %s", settings[i].name,
             earlier < fixed ? "--set" : "another --sweep");
    values[i] = split_values(cx, word, settings[i].value);
    combinations *= values[i].count;
    if (combinations * o->graphs.count > MAX_RUNS)
      fail(cx, NOWHERE, "the sweep has more than the limit of %d runs", MAX_RUNS);
  }

  Runs runs = {0};
  for (size_t combination = 0; combination < combinations; combination++) {
    Setting *chosen = COPY_ARRAY(cx, settings, count);
    for (size_t i = count, rest = combination; i-- > fixed; rest /= values[i].count)
      chosen[i].value = values[i].items[rest % values[i].count];
    FOR_EACH (graph, &o->graphs)
      PUSH(cx, &runs, (Run){*graph, chosen, count, chosen + fixed, o->sweeps.count, NULL});
  }
  return o->shard ? shard_of(cx, o->shard, runs) : runs;
}
