// Building indices in their one form, and arithmetic on them.
#include "compile/fusion/index.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

enum { INLINE_TERMS = 12, MAX_SPANS = 64, MAX_WEIGHT = 1 << 20 };

// A sum under construction. `terms` is NULL while they fit in `few`.
typedef struct {
  Term *terms;
  size_t capacity;
  int count;
  int64_t offset; // with `few`, the key that indices are interned by
  Term few[INLINE_TERMS];
} Sum;

static Term *terms_of(Sum *sum) { return sum->terms ? sum->terms : sum->few; }

static bool has_digits(const Term *term) { return term->kind == ATOM_DIGIT || term->kind == ATOM_PIECE; }

static void add_term(Indexes *all, Sum *sum, Term term) {
  if (term.scale == 0 || (has_digits(&term) && term.extent == 1)) return;
  if (!sum->terms && sum->count == INLINE_TERMS) {
    sum->capacity = INLINE_TERMS;
    sum->terms = vec_grow(all->cx, sum->few, &sum->capacity, sizeof term);
  } else if (sum->terms && (size_t)sum->count == sum->capacity) {
    sum->terms = vec_grow(all->cx, sum->terms, &sum->capacity, sizeof term);
  }
  terms_of(sum)[sum->count++] = term;
}

static void add_index(Indexes *all, Sum *sum, int64_t scale, const Index *index) {
  sum->offset += scale * index->offset;
  for (int i = 0; i < index->count; i++) {
    Term term = index->terms[i];
    term.scale *= scale;
    add_term(all, sum, term);
  }
}

static int compare(int64_t a, int64_t b) { return (a > b) - (a < b); }

static int compare_sources(const Term *a, const Term *b) {
  if (a->kind != b->kind) return compare(a->kind, b->kind);
  if (a->of != b->of) return compare(a->of->id, b->of->id);
  return a->node == b->node ? 0 : compare(a->node->id, b->node->id);
}

static int compare_atoms(const void *left, const void *right) {
  const Term *a = left, *b = right;
  int order = compare_sources(a, b);
  return order ? order : a->low != b->low ? compare(a->low, b->low) : compare(a->extent, b->extent);
}

static bool continues(const Term *low, const Term *high) {
  int64_t next_scale;
  return has_digits(low) && !compare_sources(low, high) && high->low == low->low * low->extent &&
         checked_multiply(low->scale, low->extent, &next_scale) && high->scale == next_scale;
}

// Sorts the terms, adds up those of one atom, and joins neighbouring digits.
static void gather_terms(Sum *sum) {
  Term *terms = terms_of(sum);
  qsort(terms, (size_t)sum->count, sizeof *terms, compare_atoms);
  int kept = 0;
  for (int i = 0; i < sum->count; i++) {
    Term term = terms[i];
    while (i + 1 < sum->count && !compare_atoms(&term, &terms[i + 1])) term.scale += terms[++i].scale;
    if (term.scale == 0) continue;
    if (kept && continues(&terms[kept - 1], &term))
      terms[kept - 1].extent *= term.extent;
    else
      terms[kept++] = term;
  }
  sum->count = kept;
}

// Pieces that have joined into all of what they were cut from give way to it.
static bool unwrap_whole_piece(Indexes *all, Sum *sum) {
  Term *terms = terms_of(sum);
  for (int i = 0; i < sum->count; i++) {
    Term term = terms[i];
    if (term.kind != ATOM_PIECE || term.low != 1 || term.of->max >= term.extent) continue;
    terms[i] = terms[--sum->count];
    add_index(all, sum, term.scale, term.of);
    return true;
  }
  return false;
}

// Spans that are not cleanly apart become one that covers both.
static int add_span(Span *spans, int count, Span span) {
  for (int i = 0; i < count; i++) {
    Span other = spans[i];
    bool is_apart = (other.low % span.high == 0 && other.low != span.high) ||
                    (span.low % other.high == 0 && span.low != other.high);
    if (is_apart) continue;
    span = (Span){gcd64(span.low, other.low), span.high / gcd64(span.high, other.high) * other.high};
    memmove(&spans[i], &spans[i + 1], (size_t)(--count - i) * sizeof *spans);
    i = -1;
  }
  int at = count;
  for (; at > 0 && spans[at - 1].low > span.low; at--) spans[at] = spans[at - 1];
  spans[at] = span;
  return count + 1;
}

static void measure(Indexes *all, Index *index) {
  Span spans[MAX_SPANS];
  index->min = index->max = index->offset;
  for (int i = 0; i < index->count; i++) {
    const Term *term = &index->terms[i];
    *(term->scale < 0 ? &index->min : &index->max) += term->scale * (term->extent - 1);
    if (term->kind == ATOM_DIGIT)
      index->span_count = add_span(spans, index->span_count, (Span){term->low, term->low * term->extent});
    if (!term->of) continue;
    index->weight = (int)min64(index->weight + 1 + term->of->weight, MAX_WEIGHT);
    for (int s = 0; s < term->of->span_count; s++)
      index->span_count = add_span(spans, index->span_count, term->of->spans[s]);
  }
  index->spans = COPY_ARRAY(all->cx, spans, index->span_count);
}

static const Index *finish(Indexes *all, Sum *sum) {
  do gather_terms(sum);
  while (unwrap_whole_piece(all, sum));
  size_t bytes = (size_t)sum->count * sizeof(Term);
  char *key = (char *)sum + offsetof(Sum, offset);
  if (sum->terms) {
    key = memcpy(allocate(all->cx, sizeof sum->offset + bytes, 1), &sum->offset, sizeof sum->offset);
    memcpy(key + sizeof sum->offset, sum->terms, bytes);
  }
  void **slot = map_slot(all->cx, &all->known, key, sizeof sum->offset + bytes);
  if (*slot) return *slot;
  Index *index = *slot = NEW(all->cx, Index);
  *index = (Index){.offset = sum->offset,
                   .count = sum->count,
                   .terms = COPY_ARRAY(all->cx, terms_of(sum), sum->count),
                   .id = (uint32_t)all->known.count};
  measure(all, index);
  return index;
}

const Index *index_constant(Indexes *all, int64_t value) { return finish(all, &(Sum){.offset = value}); }

const Index *index_atom(Indexes *all, Term term) {
  Sum sum = {0};
  add_term(all, &sum, term);
  return finish(all, &sum);
}

const Index *index_add(Indexes *all, const Index *a, int64_t scale, const Index *b) {
  if (scale == 0) return a;
  Sum sum = {0};
  add_index(all, &sum, 1, a);
  add_index(all, &sum, scale, b);
  return finish(all, &sum);
}

const Index *index_shift(Indexes *all, const Index *a, int64_t offset) {
  return offset ? index_add(all, a, 1, index_constant(all, offset)) : a;
}

// Shares a term out as divisor * quotient + rest, cutting a digit where that makes its top divisible.
static void divide_term(Indexes *all, Term term, int64_t divisor, Sum *quotient, Sum *rest) {
  int64_t cut = divisor / gcd64(term.scale, divisor);
  if (has_digits(&term) && cut > 1 && term.extent > cut && term.extent % cut == 0 &&
      abs64(term.scale) < divisor) {
    Term top = term;
    top.low *= cut;
    top.extent /= cut;
    top.scale = term.scale * cut / divisor;
    add_term(all, quotient, top);
    term.extent = cut;
  }
  Term whole = term;
  whole.scale = term.scale / divisor;
  term.scale %= divisor;
  add_term(all, quotient, whole);
  add_term(all, rest, term);
}

// The same for a digit whose extent the cut does not divide, as an odd width before a stride of 2. What lies
// below the cut stays a digit, so only the digit's top is divided at run time.
static void divide_uneven_digit(Indexes *all, Term term, int64_t divisor, Sum *quotient, Sum *rest) {
  int64_t cut = term.scale > 0 && divisor % term.scale == 0 ? divisor / term.scale : 1;
  if (term.kind != ATOM_DIGIT || cut == 1 || term.extent <= cut || term.extent % cut == 0)
    return divide_term(all, term, divisor, quotient, rest);
  int64_t below = gcd64(cut, term.extent), extent = term.extent / below;
  const Index *top = index_digit(all, term.low * below, extent);
  cut /= below;
  add_term(all, quotient,
           (Term){.kind = ATOM_PIECE, .of = top, .low = cut, .extent = ceil_div(extent, cut), .scale = 1});
  add_term(all, rest,
           (Term){.kind = ATOM_PIECE, .of = top, .low = 1, .extent = cut, .scale = term.scale * below});
  term.extent = below;
  add_term(all, rest, term);
}

typedef void TermDivision(Indexes *all, Term term, int64_t divisor, Sum *quotient, Sum *rest);

// Gives the rest, which is not negative but may reach the divisor.
static const Index *divide_terms(Indexes *all, const Index *index, int64_t divisor, TermDivision *divide,
                                 Sum *quotient) {
  Sum low = {.offset = index->offset};
  for (int i = 0; i < index->count; i++) divide(all, index->terms[i], divisor, quotient, &low);
  const Index *rest = finish(all, &low);
  quotient->offset = floor_div(rest->min, divisor);
  return index_shift(all, rest, -quotient->offset * divisor);
}

void index_divide(Indexes *all, const Index *index, int64_t divisor, const Index **quotient,
                  const Index **rest) {
  if (index->min >= 0 && index->max < divisor) {
    *quotient = index_constant(all, 0);
    *rest = index;
    return;
  }
  Sum high = {0};
  *rest = divide_terms(all, index, divisor, divide_term, &high);
  if ((*rest)->max >= divisor) {
    Sum uneven = {0};
    const Index *narrower = divide_terms(all, index, divisor, divide_uneven_digit, &uneven);
    if (narrower->max < divisor) high = uneven, *rest = narrower;
  }
  if ((*rest)->max >= divisor) {
    add_term(all, &high,
             (Term){.kind = ATOM_PIECE,
                    .of = *rest,
                    .low = divisor,
                    .extent = (*rest)->max / divisor + 1,
                    .scale = 1});
    *rest = index_atom(all, (Term){.kind = ATOM_PIECE, .of = *rest, .low = 1, .extent = divisor, .scale = 1});
  }
  *quotient = finish(all, &high);
}

const Index *index_restride(Indexes *all, const Index *index, Shape shape, const int64_t *strides,
                            int64_t offset) {
  Sum sum = {.offset = offset};
  int64_t run = 1, run_stride = 0; // axes that stay evenly spaced need no division between them
  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    if (shape.dims[axis] == 1) continue;
    if (run > 1 && strides[axis] != run_stride * run) {
      const Index *coordinate;
      index_divide(all, index, run, &index, &coordinate);
      add_index(all, &sum, run_stride, coordinate);
      run = 1;
    }
    if (run == 1) run_stride = strides[axis];
    run *= shape.dims[axis];
  }
  add_index(all, &sum, run_stride, index);
  return finish(all, &sum);
}

static const Index *digit_of(Indexes *all, const Index *whole, int64_t low, int64_t extent) {
  const Index *above, *digit;
  index_divide(all, whole, low, &above, &digit);
  index_divide(all, above, extent, &above, &digit);
  return digit;
}

const Index *index_substitute(Indexes *all, const Index *index, const Index *position) {
  Sum sum = {.offset = index->offset};
  for (int i = 0; i < index->count; i++) {
    Term term = index->terms[i];
    term.of = term.of ? index_substitute(all, term.of, position) : position;
    if (has_digits(&term))
      add_index(all, &sum, term.scale, digit_of(all, term.of, term.low, term.extent));
    else
      add_term(all, &sum, term);
  }
  return finish(all, &sum);
}

const Index *index_invert(Indexes *all, const Index *permutation, const Index *value) {
  Sum sum = {0};
  for (int i = 0; i < permutation->count; i++) {
    Term term = permutation->terms[i];
    add_index(all, &sum, term.scale < 0 ? -term.low : term.low,
              digit_of(all, value, abs64(term.scale), term.extent));
    if (term.scale < 0) sum.offset += term.low * (term.extent - 1);
  }
  return finish(all, &sum);
}

static const Index *digits_outside(Indexes *all, const Index *index, int64_t size, bool keep_place) {
  Sum sum = {0};
  int64_t low = 1, counted = 1;
  for (int i = 0; i <= index->span_count; i++) {
    Span next = i < index->span_count ? index->spans[i] : (Span){size, size};
    add_term(
        all, &sum,
        (Term){
            .kind = ATOM_DIGIT, .low = low, .extent = next.low / low, .scale = keep_place ? low : counted});
    counted *= next.low / low;
    low = next.high;
  }
  return finish(all, &sum);
}

const Index *index_complement(Indexes *all, const Index *index, int64_t size) {
  return digits_outside(all, index, size, false);
}

const Index *index_position_without(Indexes *all, const Index *index, int64_t size) {
  return digits_outside(all, index, size, true);
}

int64_t index_reach(const Index *index) {
  int64_t reach = 1;
  for (int i = 0; i < index->span_count; i++) reach *= index->spans[i].high / index->spans[i].low;
  return reach;
}

bool index_independent(const Index *a, const Index *b) {
  for (int i = 0; i < a->span_count; i++)
    for (int j = 0; j < b->span_count; j++)
      if (a->spans[i].low % b->spans[j].high && b->spans[j].low % a->spans[i].high) return false;
  return true;
}

bool index_is_permutation(const Index *index, int64_t size) {
  if (index->weight || index->min != 0 || index->max != size - 1) return false;
  for (int i = 1; i < index->count; i++)
    if (index->terms[i].low % (index->terms[i - 1].low * index->terms[i - 1].extent)) return false;
  // Each digit's scale must be the product of the extents of those below it.
  int64_t covered = 1;
  for (int round = 0; round < index->count; round++) {
    int i = 0;
    while (i < index->count && abs64(index->terms[i].scale) != covered) i++;
    if (i == index->count) return false;
    covered *= index->terms[i].extent;
  }
  return covered == size;
}
