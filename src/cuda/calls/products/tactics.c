#include "cuda/calls/products/tactics.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/numbers.h"
#include "cuda/calls/tiles.h"

#define WGMMA_ARCH 90
#define EACH(variable, ...)                                                                                  \
  for (const int *variable##_at = (const int[]){__VA_ARGS__, -1};                                            \
       (t.variable = *variable##_at, *variable##_at >= 0); variable##_at++)

typedef struct {
  const CudaDevice *device;
  const Problem *p;
  Tactics *best;
  const char *preference; // $MLXRUN_CUDA_TACTIC
} Search;

static bool are_alike(const Tactic *a, const Tactic *b) {
  return a->kind == b->kind && a->tile_a == b->tile_a && a->tile_b == b->tile_b &&
         a->is_swapped == b->is_swapped && a->ping_pongs == b->ping_pongs && a->sorts == b->sorts &&
         a->uses_registers == b->uses_registers && (a->kind != TACTIC_GEMV || a->warps == b->warps);
}

// The last place is kept for the library, so that --tune always times it.
static void keep(Tactics *best, const Tactic *t) {
  int at = 0;
  while (at < best->count && !are_alike(&best->items[at], t)) at++;
  if (at == best->count && best->count < MAX_TACTICS - (t->kind != TACTIC_LIBRARY))
    best->count++;
  else if (best->items[at -= at == best->count].rank <= t->rank)
    return;
  for (; at > 0 && best->items[at - 1].rank > t->rank; at--) best->items[at] = best->items[at - 1];
  best->items[at] = *t;
}

TacticText tactic_text(const Tactic *t) {
  static const char *const kinds[] = {"library", "gemv", "mma", "wgmma"};
  TacticText words;
  snprintf(
      words.text, sizeof words.text,
      "%s swapped=%d sorts=%d a=%d b=%d depth=%d warps=%d k_parts=%d resident=%d ahead=%d producers=%d ping_pong=%d cluster=%d stages=%d registers=%d realigns=%d",
      kinds[t->kind], t->is_swapped, t->sorts, t->tile_a, t->tile_b, t->depth, t->warps, t->k_parts,
      t->resident, t->ahead, t->producers, t->ping_pongs, t->cluster, t->stages, t->uses_registers,
      t->realigns);
  return words;
}

static bool has_word(const char *text, const char *word, size_t length) {
  for (; *text; text += strcspn(text, " "), text += *text == ' ')
    if (strcspn(text, " ") == length && !memcmp(text, word, length)) return true;
  return false;
}

// Each word of the preference that a tactic lacks costs it a day, and the first a year. With seed=N, chance
// takes the place of time.
static double preferred_rank(const Search *s, const Tactic *t) {
  enum { DAY = 86400, YEAR = 365 * DAY };
  TacticText words = tactic_text(t);
  const char *seed = strstr(s->preference, "seed=");
  double rank = t->seconds;
  if (seed) {
    uint64_t salt = XXH3_64bits_withSeed(s->p, sizeof *s->p, strtoull(seed + strlen("seed="), NULL, 10));
    rank = (double)(XXH3_64bits_withSeed(&t->kind, sizeof t->kind, salt) % 16) +
           0x1p-64 * (double)XXH3_64bits_withSeed(words.text, strlen(words.text), salt);
  }
  for (const char *word = s->preference; *(word += strspn(word, " ")); word += strcspn(word, " "))
    rank += has_word(words.text, word, strcspn(word, " ")) ? 0 : word == s->preference ? YEAR : DAY;
  return rank;
}

static void consider(const Search *s, Tactic t) {
  if (t.kind != TACTIC_LIBRARY && !complete_tactic(&s->device->limits, s->p, &t)) return;
  t.seconds = estimate_seconds(&s->device->base, s->p, &t);
  t.rank = s->preference ? preferred_rank(s, &t) : t.seconds;
  keep(s->best, &t);
}

// Split-K is for results that leave multiprocessors idle.
static void search_k_parts(const Search *s, Tactic t) {
  t.k_parts = 1;
  Tactic whole = t;
  if (!complete_tactic(&s->device->limits, s->p, &whole)) return;
  EACH (k_parts, 1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128)
    if (t.k_parts == 1 || whole.items * t.k_parts <= 4 * s->device->limits.multiprocessors) consider(s, t);
}

static void search_gemv(const Search *s, Tactic t) {
  int most = dtype_is_half(s->p->type) ? 32 : 8;
  t.kind = TACTIC_GEMV, t.is_swapped = true;
  EACH (tile_b, 0, 8, 16, 32) {
    // The gates of a recurrent cell leave few tiles of weights, so blocks may share out the rows too. Such
    // blocks are all latency, which four warps keep lower than eight.
    bool may_cut = t.sorts || (s->p->cores > 2 && t.tile_b < s->p->m);
    if (t.tile_b ? !may_cut || t.tile_b > most : t.sorts) continue;
    int most_warps = t.tile_b && !t.sorts ? 4 : 8;
    if (!t.tile_b) t.tile_b = (int)ceil_div(s->p->m, ceil_div(s->p->m, most));
    EACH (warps, 8, 4)
      EACH (k_warps, 8, 4, 2)
        EACH (turns, 1, 2, 4)
          EACH (fragments, 1, 2)
            EACH (ahead, 1, 2, 3, 4, 6)
              EACH (resident, 1, 2, 3, 4, 6)
                if (t.k_warps <= t.warps && t.warps <= most_warps && t.resident * t.warps >= 8 &&
                    t.resident * t.warps <= 32)
                  search_k_parts(s, t);
  }
}

static void search_mma(const Search *s, Tactic t) {
  t.kind = TACTIC_MMA;
  EACH (is_swapped, false, true)
    EACH (warps, 4, 8)
      EACH (fragments, 1, 2, 4)
        EACH (tile_b, 16, 32, 64, 128)
          EACH (ahead, 3, 2, 1)
            EACH (resident, 1, 2, 4) search_k_parts(s, t);
}

static void search_wgmma(const Search *s, Tactic t) {
  t.kind = TACTIC_WGMMA;
  EACH (is_swapped, false, true)
    EACH (tile_b, 8, 16, 32, 48, 64, 80, 96, 128, 160, 192, 256) {
      int width = t.tile_b * (t.is_swapped ? 1 : s->p->cores);
      if (width > 256 || (width > 16 && width % 32) || width == 224) continue;
      EACH (warps, 8, 4)
        EACH (ping_pongs, false, true)
          EACH (fragments, 1, 2)
            EACH (producers, 1, 2)
              EACH (ahead, 1, 4, 8)
                EACH (resident, 1, 2)
                  EACH (cluster, 1, 2)
                    if ((t.warps == 8 || !t.ping_pongs) && t.cluster <= s->device->limits.max_cluster)
                      search_k_parts(s, t);
    }
}

// Whether a tile of tokens is neither far wider than all of them, nor a narrow slice of many.
static bool is_likely_width(const Search *s, const Tactic *t) {
  int64_t rows = t->sorts ? s->p->m * s->p->batch : s->p->m;
  return s->preference || (t->tile_b < rows + 32 && (t->sorts || t->tile_b >= 64 || rows <= 4 * t->tile_b));
}

static void search_wgmma_from_registers(const Search *s, Tactic t) {
  t.kind = TACTIC_WGMMA, t.is_swapped = t.uses_registers = true, t.producers = 1;
  EACH (tile_b, 8, 16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208, 224, 256, 288, 320) {
    if (!is_likely_width(s, &t)) continue;
    EACH (warps, 4, 8, 12, 16)
      EACH (fragments, 1, 2)
        EACH (ahead, 1, 2, 3, 5)
          EACH (resident, 1, 2)
            EACH (cluster, 1, 2)
              if (t.cluster <= s->device->limits.max_cluster && t.warps * t.fragments <= 16)
                search_k_parts(s, t);
  }
}

Problem realigned_problem(const Problem *p, const Tactic *t) {
  Problem realigned;
  memcpy(&realigned, p, sizeof *p);
  if (t->realigns & REALIGNS_X) memcpy(&realigned.x, &p->realigned_x.operand, sizeof p->x);
  if (t->realigns & REALIGNS_WEIGHTS)
    memcpy(&realigned.weights, &p->realigned_weights.operand, sizeof p->weights);
  return realigned;
}

static void search_hopper(const Search *s, Tactic t) {
  int misaligned =
      (s->p->realigned_x.bytes ? REALIGNS_X : 0) | (s->p->realigned_weights.bytes ? REALIGNS_WEIGHTS : 0);
  for (t.realigns = 0; t.realigns <= misaligned; t.realigns++) {
    if (t.realigns & ~misaligned) continue;
    Problem realigned = realigned_problem(s->p, &t);
    Search inner = {s->device, &realigned, s->best, s->preference};
    search_wgmma(&inner, t);
    if (can_use_registers(inner.p)) search_wgmma_from_registers(&inner, t);
  }
}

static void search(const Search *s) {
  const Problem *p = s->p;
  s->best->is_asked_for = s->preference != NULL;
  Tactic t = {.cluster = 1, .k_parts = 1, .ahead = 1};
  if (p->taps) return search_wgmma(s, t);
  if (dtype_widens_to_float32(p->type) && max64(max64(p->m, p->n), p->k) <= MOST_INDEX)
    EACH (sorts, false, true) {
      if (t.sorts && !p->can_sort) continue;
      search_gemv(s, t);
      bool has_wgmma = s->device->limits.arch == WGMMA_ARCH && dtype_is_half(p->type);
      if (has_wgmma) search_hopper(s, t);
      if (!has_wgmma || s->preference || !s->best->count) search_mma(s, t);
    }
  if (p->has_library) consider(s, (Tactic){.kind = TACTIC_LIBRARY});
}

// Layers repeat, so each problem is searched once.
const Tactics *best_tactics(const CudaDevice *device, const Problem *problem) {
  Map *known = device_shared((CudaDevice *)device, "tactics", sizeof(Map));
  void **slot = map_slot(device->cx, known, problem, sizeof *problem);
  if (!*slot)
    search(&(Search){device, problem, *slot = NEW(device->cx, Tactics), getenv("MLXRUN_CUDA_TACTIC")});
  return *slot;
}
