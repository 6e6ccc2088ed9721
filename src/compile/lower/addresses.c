// Symbolic indices as sums of digits and of values that the kernel computes.
#include <string.h>

#include "base/numbers.h"
#include "compile/lower/builder.h"

// Leaves room for a back end to step a grid's width past the end.
#define NARROW_INDEX_LIMIT (INT32_MAX - (1 << 24))

static bool fits_cuts(const KernelBuilder *kb, int64_t cut) {
  for (int i = 0; i < kb->cut_count; i++)
    if (cut % kb->cuts[i] && kb->cuts[i] % cut) return false;
  return true;
}

static void add_cut(KernelBuilder *kb, int64_t cut) {
  int at = 0;
  while (kb->cuts[at] < cut) at++;
  if (kb->cuts[at] == cut) return;
  memmove(&kb->cuts[at + 1], &kb->cuts[at], (size_t)(kb->cut_count++ - at) * sizeof cut);
  kb->cuts[at] = cut;
}

static bool cut_digit(KernelBuilder *kb, const Term *digit) {
  if (!fits_cuts(kb, digit->low) || !fits_cuts(kb, digit->low * digit->extent)) return false;
  add_cut(kb, digit->low);
  add_cut(kb, digit->low * digit->extent);
  return true;
}

void builder_cut(KernelBuilder *kb, const Index *index) {
  for (int i = 0; i < index->count; i++)
    if (index->terms[i].kind == ATOM_DIGIT) cut_digit(kb, &index->terms[i]);
}

static const Index *value_atom(KernelBuilder *kb, ValueId value, int64_t extent) {
  return index_atom(&kb->f->indexes, (Term){.kind = ATOM_VALUE, .low = value, .extent = extent, .scale = 1});
}

static ValueId builder_affine(KernelBuilder *kb, const Index *affine) {
  if (affine->count == 0) return builder_integer(kb, kb->index_type, affine->offset);
  const Term *first = &affine->terms[0];
  if (affine->count == 1 && affine->offset == 0 && first->kind == ATOM_VALUE && first->scale == 1)
    return (ValueId)first->low;
  return builder_add(kb,
                     (PendingInstr){.instr = {.kind = INSTR_INDEX, .type = kb->index_type}, .index = affine});
}

static const Index *quotient(KernelBuilder *kb, const Index *affine, int64_t max, int64_t divisor) {
  if (divisor == 1) return affine;
  if (max < divisor) return index_constant(&kb->f->indexes, 0);
  bool is_shift = (divisor & (divisor - 1)) == 0;
  ValueId by = builder_integer(kb, kb->index_type, is_shift ? __builtin_ctzll((uint64_t)divisor) : divisor);
  return value_atom(
      kb, builder_binary(kb, is_shift ? PRIM_RIGHT_SHIFT : PRIM_DIVIDE, builder_affine(kb, affine), by),
      max / divisor + 1);
}

// (affine / low) % extent, as a difference of two quotients.
static const Index *piece(KernelBuilder *kb, const Index *affine, int64_t max, int64_t low, int64_t extent) {
  const Index *whole = quotient(kb, affine, max, low);
  return index_add(&kb->f->indexes, whole, -extent, quotient(kb, affine, max, low * extent));
}

// A digit that earlier cuts cross is divided out of the axes around it.
static const Index *digit_affine(KernelBuilder *kb, const Term *digit) {
  if (cut_digit(kb, digit)) return index_digit(&kb->f->indexes, digit->low, digit->extent);
  int below = 0, above = 0;
  while (digit->low % kb->cuts[below + 1] == 0) below++;
  while (kb->cuts[above] % (digit->low * digit->extent)) above++;
  int64_t low = kb->cuts[below], extent = kb->cuts[above] / low;
  return piece(kb, index_digit(&kb->f->indexes, low, extent), extent - 1, digit->low / low, digit->extent);
}

static const Index *to_affine(KernelBuilder *kb, const Index *index);

static const Index *atom_affine(KernelBuilder *kb, const Term *term) {
  switch (term->kind) {
  case ATOM_DIGIT: return digit_affine(kb, term);
  case ATOM_PIECE: return piece(kb, to_affine(kb, term->of), term->of->max, term->low, term->extent);
  case ATOM_BOUNDED: return to_affine(kb, term->of);
  default:
    return value_atom(kb, builder_convert(kb, builder_value(kb, term->node, term->of), kb->index_type),
                      term->extent);
  }
}

static const Index *to_affine(KernelBuilder *kb, const Index *index) {
  const Index *affine = map_get(&kb->affines, &index, sizeof index);
  if (affine) return affine;
  affine = index_constant(&kb->f->indexes, index->offset);
  for (int i = 0; i < index->count; i++)
    affine = index_add(&kb->f->indexes, affine, index->terms[i].scale, atom_affine(kb, &index->terms[i]));
  // Any partial sum must fit, whatever order a back end adds in.
  double reach = (double)affine->max - (double)affine->min + (double)abs64(affine->offset);
  kb->overflows |=
      kb->index_type == DT_INT32 && (reach > NARROW_INDEX_LIMIT || kb->group->size > NARROW_INDEX_LIMIT);
  *map_slot(kb->f->scratch, &kb->affines, &index, sizeof index) = (void *)affine;
  return affine;
}

ValueId builder_index(KernelBuilder *kb, const Index *index, DType type) {
  return builder_convert(kb, builder_affine(kb, to_affine(kb, index)), type);
}

// Equal lists of guards are one list, so that instructions with them merge.
static const Term *share_guards(KernelBuilder *kb, const Term *guards, int count) {
  if (count == 0) return NULL;
  void **known = map_slot(kb->f->scratch, &kb->affines, guards, (size_t)count * sizeof *guards);
  if (!*known) *known = COPY_ARRAY(kb->f->scratch, guards, count);
  return *known;
}

typedef VEC(Term) Guards;

static void add_guard(KernelBuilder *kb, Guards *guards, const Term *bound) {
  Term guard = {.kind = ATOM_BOUNDED, .of = atom_affine(kb, bound), .extent = bound->extent};
  kb->overflows |= kb->index_type == DT_INT32 && bound->extent > NARROW_INDEX_LIMIT;
  FOR_EACH (known, guards)
    if (known->of == guard.of && known->extent == guard.extent) return;
  PUSH(kb->f->scratch, guards, guard);
}

static void find_guards(KernelBuilder *kb, const Index *index, Guards *guards) {
  for (int i = 0; i < index->count; i++) {
    const Term *term = &index->terms[i];
    if (term->kind == ATOM_PIECE)
      find_guards(kb, term->of, guards);
    else if (term->kind != ATOM_DIGIT)
      add_guard(kb, guards, term);
  }
}

static ValueId builder_guarded(KernelBuilder *kb, PendingInstr pending, const Guards *guards) {
  pending.instr.guard_count = (int)guards->count;
  pending.guards = share_guards(kb, guards->items, pending.instr.guard_count);
  return builder_add(kb, pending);
}

ValueId builder_inside(KernelBuilder *kb, const Term *bounds, int count) {
  Guards guards = {0};
  for (int i = 0; i < count; i++) add_guard(kb, &guards, &bounds[i]);
  return builder_guarded(kb, (PendingInstr){.instr = {.kind = INSTR_INSIDE, .type = DT_BOOL}}, &guards);
}

ValueId builder_access(KernelBuilder *kb, PendingInstr access, const Index *index) {
  Guards guards = {0};
  find_guards(kb, index, &guards);
  access.index = to_affine(kb, index);
  return builder_guarded(kb, access, &guards);
}
