// Folding a picture: boxes that come again and again in a row, as a model's layers do, are drawn once.
#include <string.h>

#include "base/map.h"
#include "base/text.h"
#include "report/name_families.h"
#include "report/picture.h"

enum { LONGEST_PERIOD = 2048, MOST_FOLDS = 64, FEWEST_SAVED = 3 };

typedef struct {
  size_t start, period, count; // in the sequence of boxes that have a key
} Repeat;

typedef struct {
  Picture *picture;
  size_t *stand_in; // by box: the box that is drawn for it
  size_t *sequence, length;
  const void **kinds; // by place in the sequence: equal for equal keys, and NULL once folded
} Folding;

static size_t boxes_saved(Repeat repeat) { return repeat.count ? (repeat.count - 1) * repeat.period : 0; }

static Repeat best_repeat(const Folding *f) {
  Repeat best = {0};
  for (size_t period = 1; period <= LONGEST_PERIOD && 2 * period <= f->length; period++)
    for (size_t i = 0, run = 0; i + period < f->length; i++) {
      run = f->kinds[i] && f->kinds[i] == f->kinds[i + period] ? run + 1 : 0;
      Repeat repeat = {i + 1 - run, period, run / period + 1};
      if (boxes_saved(repeat) > boxes_saved(best)) best = repeat;
    }
  return best;
}

static void fold(Folding *f, Repeat repeat) {
  Picture *p = f->picture;
  PUSH(p->cx, &p->frames, repeat.count);
  for (size_t i = 0; i < repeat.period * repeat.count; i++) {
    size_t box = f->sequence[repeat.start + i], first = f->sequence[repeat.start + i % repeat.period];
    f->stand_in[box] = first;
    f->kinds[repeat.start + i] = NULL;
    p->boxes.items[box].frame = p->frames.count;
    if (box != first) p->boxes.items[first].milliseconds += p->boxes.items[box].milliseconds;
  }
}

static void fold_sequence(Folding *f) {
  Picture *p = f->picture;
  Map kinds = {0};
  FOR_EACH (box, &p->boxes) {
    if (box->key && !map_get_name(&kinds, box->key))
      map_put_name(p->cx, &kinds, box->key, NEW(p->cx, size_t));
    if (box->key) ++*(size_t *)map_get_name(&kinds, box->key);
  }
  // What the first layer makes for all, such as a mask, is one of a kind and follows from nothing that
  // repeats. It breaks no run.
  bool *is_in_sequence = NEW_ARRAY(p->cx, bool, p->boxes.count);
  const Arrow *arrow = p->arrows.items;
  for (size_t box = 0; box < p->boxes.count; box++) {
    const size_t *count = p->boxes.items[box].key ? map_get_name(&kinds, p->boxes.items[box].key) : NULL;
    if (!count) continue;
    is_in_sequence[box] = *count > 1;
    for (; arrow < p->arrows.items + p->arrows.count && arrow->to <= box; arrow++)
      is_in_sequence[box] |= is_in_sequence[arrow->from];
    if (!is_in_sequence[box]) continue;
    f->kinds[f->length] = count;
    f->sequence[f->length++] = box;
  }
  for (int folds = 0; folds < MOST_FOLDS; folds++) {
    Repeat repeat = best_repeat(f);
    if (boxes_saved(repeat) < FEWEST_SAVED) return;
    fold(f, repeat);
  }
}

// Outputs such as keys.0 and keys.1 become one, if the same box is drawn for their makers.
static void fold_outputs(Folding *f) {
  Picture *p = f->picture;
  Map by_key = {0};
  FOR_EACH (arrow, &p->arrows) {
    Box *output = &p->boxes.items[arrow->to];
    if (output->kind != BOX_OUTPUT || !output->lines.count || !p->boxes.items[arrow->from].frame) continue;
    const char *family = name_family(p->cx, output->lines.items[0]);
    const char *key = format_string(p->cx, "%zu %s", f->stand_in[arrow->from], family);
    Box *first = map_get_name(&by_key, key);
    if (!first) map_put_name(p->cx, &by_key, key, output);
    if (!first || first == output) continue;
    first->lines.items[0] = name_covering(p->cx, first->lines.items[0], output->lines.items[0]);
    first->frame = p->boxes.items[arrow->from].frame;
    f->stand_in[arrow->to] = (size_t)(first - p->boxes.items);
  }
}

static bool is_source(const Box *box) { return box->kind == BOX_INPUT || box->kind == BOX_CONSTANT; }

// The first repeat's weights stand for those of the others.
static bool is_drawn(const Folding *f, const Arrow *arrow) {
  const Box *from = &f->picture->boxes.items[arrow->from], *to = &f->picture->boxes.items[arrow->to];
  return f->stand_in[arrow->to] == arrow->to || (to->kind != BOX_OUTPUT && !is_source(from));
}

static void drop_folded(const Folding *f) {
  Picture *p = f->picture;
  size_t arrow_count = 0, box_count = 0, *places = NEW_ARRAY(p->cx, size_t, p->boxes.count);
  bool *is_used = NEW_ARRAY(p->cx, bool, p->boxes.count);
  Map seen = {0};
  FOR_EACH (arrow, &p->arrows) {
    size_t ends[] = {f->stand_in[arrow->from], f->stand_in[arrow->to]};
    if (!is_drawn(f, arrow) || map_get(&seen, ends, sizeof ends)) continue;
    *map_slot(p->cx, &seen, ends, sizeof ends) = p;
    is_used[ends[0]] = true;
    bool goes_back = ends[1] != arrow->to && arrow->to - ends[1] != arrow->from - ends[0] &&
                     ends[1] <= ends[0] &&
                     p->boxes.items[arrow->from].frame == p->boxes.items[arrow->to].frame;
    p->arrows.items[arrow_count++] = (Arrow){ends[0], ends[1], goes_back ? "" : arrow->label, goes_back};
  }
  p->arrows.count = arrow_count;
  for (size_t box = 0; box < p->boxes.count; box++) {
    if (f->stand_in[box] != box || (is_source(&p->boxes.items[box]) && !is_used[box])) continue;
    p->boxes.items[places[box] = box_count++] = p->boxes.items[box];
  }
  p->boxes.count = box_count;
  FOR_EACH (arrow, &p->arrows) arrow->from = places[arrow->from], arrow->to = places[arrow->to];
}

void picture_fold(Picture *p) {
  size_t count = p->boxes.count;
  Folding f = {p, NEW_ARRAY(p->cx, size_t, count), NEW_ARRAY(p->cx, size_t, count), 0,
               NEW_ARRAY(p->cx, const void *, count)};
  for (size_t box = 0; box < count; box++) f.stand_in[box] = box;
  fold_sequence(&f);
  fold_outputs(&f);
  drop_folded(&f);
}
