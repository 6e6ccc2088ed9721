#include "cpu/products/operands.h"

#include <string.h>

#include "cpu/calls/calls.h"

#define MAX_GROUP 256

const Decoder *decoder_of(const Node *node) {
  Contraction c = contraction_of(node);
  PackedForm form = c.attrs->weights;
  if (!dtype_widens_to_float32(node->dtype) || (c.attrs->is_transposed ? c.k : c.n) % WEIGHT_UNIT)
    return NULL;
  if (form.format == PACKED_AFFINE &&
      (form.group_size % WEIGHT_UNIT || MAX_GROUP % form.group_size ||
       !dtype_widens_to_float32(node->operands[CONTRACTION_WEIGHTS + 1]->dtype)))
    return NULL;
  return ISA_PICK(find_decoder)(form, node->operands[CONTRACTION_WEIGHTS]->dtype);
}

int64_t decoding_unit(const Node *node) {
  return max64(decoder_of(node)->block_length, ATTRS(ContractionAttrs, node)->weights.group_size);
}

bool is_decodable(const Layout *part) {
  for (int axis = 0; axis < part->shape.rank; axis++)
    if (part->strides[axis] < 0) return false;
  return stride_from_end(part, 1) == 1 || layout_dim(part, -1) == 1;
}

// Of what has this row-major place among the axes before the last `rank`.
static const char *address_of(const Call *call, int operand, int rank, int64_t place) {
  const Layout *layout = &call->step->operands[operand];
  int64_t offset = 0;
  for (int axis = layout->shape.rank - rank - 1; axis >= 0 && place; axis--) {
    int64_t extent = layout->shape.dims[axis];
    offset += (axis ? place % extent : place) * layout->strides[axis];
    if (axis) place /= extent;
  }
  return (const char *)call->operands[operand] + offset * dtype_size(layout->dtype);
}

static int64_t read_index(const char *at) {
  int32_t index;
  memcpy(&index, at, sizeof index);
  return index;
}

int64_t expert_of(const Call *call, const Contraction *c, int64_t batch) {
  return c->attrs->grouping == GROUPING_EXPERTS ? read_index(address_of(call, c->groups, 0, batch)) : batch;
}

Segment segment_of(const Call *call, const Contraction *c, int64_t batch) {
  if (c->attrs->grouping != GROUPING_SEGMENTS) return (Segment){0, c->k};
  const char *bounds = address_of(call, c->groups, 1, batch);
  int64_t apart = stride_from_end(&call->step->operands[c->groups], 1) * (int64_t)sizeof(int32_t);
  return (Segment){read_index(bounds), read_index(bounds + apart)};
}

Segment unmasked_range(const Call *call, const Contraction *c, int64_t batch, Segment rows, Segment columns) {
  const char *bounds = address_of(call, c->groups, 3, batch);
  int64_t block = c->attrs->block, across = ceil_div(c->n, block), size = sizeof(int32_t);
  Segment range = {c->k, 0};
  for (int64_t i = rows.first / block; i * block < rows.end; i++)
    for (int64_t j = columns.first / block; j * block < columns.end; j++) {
      const char *pair = bounds + 2 * (i * across + j) * size;
      range = (Segment){min64(range.first, read_index(pair)), max64(range.end, read_index(pair + size))};
    }
  return (Segment){range.first, min64(range.end, c->k)};
}

static Operand matrix_at(const Call *call, int operand, int64_t place, bool lines_are_rows, DType rounding) {
  const Layout *layout = &call->step->operands[operand];
  return (Operand){layout->dtype, address_of(call, operand, 2, place),
                   stride_from_end(layout, 1 + lines_are_rows), stride_from_end(layout, 2 - lines_are_rows),
                   .rounding = rounding};
}

Operand x_matrix(const Call *call, const Contraction *c, int64_t batch) {
  int64_t place = c->x_places ? read_index(address_of(call, c->x_places, 0, batch)) : batch;
  return matrix_at(call, CONTRACTION_X, place, true, DT_BOOL);
}

Operand x_windows(const Call *call, const Windows *windows, int64_t group) {
  DType dtype = call->step->operands[CONTRACTION_X].dtype;
  const char *input = call->operands[CONTRACTION_X];
  return (Operand){dtype, input + group * windows->channels * dtype_size(dtype), .windows = windows,
                   .end = input + windows->span * dtype_size(dtype)};
}

static int first_part(const Call *call, int core) {
  return core * call->step->call->operand_count + CONTRACTION_WEIGHTS;
}

Operand weights_matrix(const Call *call, const Contraction *c, int core, int64_t expert) {
  return matrix_at(call, first_part(call, core), expert, c->attrs->is_transposed, c->attrs->rounding);
}

static StoredRows stored_rows(const Call *call, int operand, int64_t expert) {
  const Layout *layout = &call->step->operands[operand];
  int64_t size = dtype_size(layout->dtype), span = 1;
  for (int axis = 0; axis < layout->shape.rank; axis++)
    span += (layout->shape.dims[axis] - 1) * layout->strides[axis];
  return (StoredRows){(const uint8_t *)address_of(call, operand, 2, expert),
                      (const uint8_t *)call->operands[operand] + span * size,
                      stride_from_end(layout, 2) * size, layout->dtype};
}

PackedMatrix packed_matrix(const Call *call, const Contraction *c, const Decoder *decoder, int core,
                           int64_t expert) {
  StoredRows parts[MAX_PACKED_PARTS] = {0};
  for (int i = 0; i < c->part_count; i++) parts[i] = stored_rows(call, first_part(call, core) + i, expert);
  if (!decoder)
    parts[0].stride = weights_matrix(call, c, core, expert).line_stride * dtype_size(parts[0].dtype);
  return (PackedMatrix){c->attrs, decoder, parts[0], parts[1], parts[2]};
}
