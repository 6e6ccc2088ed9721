// What a plan tells people about its steps: labels, faults, bytes and operations.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "compile/plan/planner.h"
#include "graph/attention/operands.h"

const char *step_label(Context *cx, const Step *step) {
  if (step->members.count == 0) return "Copy";
  if (step->members.count == 1) return node_label(step->members.items[0]);
  Text text = {.cx = cx};
  text_append(&text, "Compiled");
  FOR_EACH (member, &step->members) text_append(&text, node_label(*member));
  return text_string(&text);
}

// What to say if the node fails while running, or NULL if it cannot.
static const char *fault_message(Context *cx, const Node *node) {
  const char *cause;
  switch (node->prim) {
  case PRIM_CHECK_INDEX: {
    const CheckIndexAttrs *attrs = node->attrs;
    return format_string(cx, "%s: an index is out of range: it must be from %" PRId64 " to %" PRId64,
                         attrs->op, attrs->wraps ? -attrs->extent : 0, attrs->extent - 1);
  }
  case PRIM_CHOLESKY: cause = "the matrix is not positive definite"; break;
  case PRIM_LU:
  case PRIM_TRIANGULAR_SOLVE: cause = "the matrix is singular"; break;
  case PRIM_QR:
  case PRIM_SVD:
  case PRIM_EIGH:
  case PRIM_EIG: cause = "the factorisation did not converge"; break;
  default: return NULL;
  }
  return format_string(cx, "%s: %s", ATTRS(LinalgAttrs, node)->op, cause);
}

// Faults that would be reported alike are one, so that the kernels of a loop's turns can be too.
void list_faults(Fusion *f, Plan *plan) {
  Map known = {0};
  FOR_EACH (at, &f->graph->nodes) {
    const Node *node = *at;
    NodeFacts *facts = facts_of(f, node);
    const char *message = facts->consumers ? fault_message(f->cx, node) : NULL;
    facts->fault = NO_FAULT;
    if (!message) continue;
    const char *key = format_string(f->cx, "%p %u %u %s", (const void *)node->at.source, node->at.line,
                                    node->at.column, message);
    void **number = map_slot(f->cx, &known, key, strlen(key));
    if (!*number) {
      *number = COPY_ARRAY(f->cx, &(uint32_t){(uint32_t)plan->faults.count}, 1);
      PUSH(f->cx, &plan->faults, (Fault){node->at, message});
    }
    facts->fault = *(uint32_t *)*number;
  }
}

static void measure_kernel(const Plan *plan, Step *step) {
  const Kernel *k = step->kernel;
  Shape positions = {k->axis_count, k->extents};
  Axes distinct = k->is_split ? ~axis_bit(0) : ~(Axes)0; // the parts share the inner positions out
  for (int argument = 0; argument < k->argument_count; argument++) {
    if (core_of_sums(k->arguments[argument].buffer) >= 0) continue;
    int64_t size = plan->buffers.items[k->arguments[argument].buffer].bytes, read = 0, written = 0;
    for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++) {
      if (!instr_has_argument(instr) || instr->argument != argument) continue;
      int64_t *moved = instr->kind == INSTR_LOAD ? &read : &written;
      Axes over = is_row_value(k, instr) ? instr->varies : instr->varies & distinct;
      *moved = min64(*moved + shape_size_of(positions, over) * dtype_size(instr->stored), size);
    }
    step->bytes += read + written;
  }
  for (const Instr *instr = k->instrs; instr < k->instrs + k->instr_count; instr++) {
    if (instr->kind != INSTR_MAP && instr->kind != INSTR_REDUCE && instr->kind != INSTR_SCAN) continue;
    Axes over = instr->kind == INSTR_MAP ? instr->varies : axes_below(k->axis_count);
    step->operations += (double)shape_size_of(positions, over & distinct) * (instr->prim == PRIM_FMA ? 2 : 1);
  }
}

static int64_t distinct_bytes(const Layout *layout) {
  int64_t bytes = dtype_size(layout->dtype);
  for (int axis = 0; axis < layout->shape.rank; axis++)
    if (layout->strides[axis]) bytes *= layout->shape.dims[axis];
  return bytes;
}

static double attention_operations(const Node *call) {
  AttentionParts a = attention_parts(call);
  double queries = (double)a.tokens, keys = (double)a.keys;
  if (ATTRS(AttentionAttrs, call)->causal) keys -= fmin(queries, keys) / 2;
  return 2 * (double)(a.batch * a.key_heads * a.group) * queries * keys * (double)(a.key_size + a.value_size);
}

// The share of a convolution's taps that do not fall between the elements of a dilated input.
static double share_of_taps(const ConvolutionAttrs *attrs, int64_t axes) {
  double share = 1;
  for (int i = 0; i < axes; i++) share /= (double)attrs->input_dilation[i];
  return share;
}

static double convolution_operations(const Node *call) {
  return 2 * (double)node_size(call) * (double)node_size(call->operands[1]) / (double)node_dim(call, -1) *
         share_of_taps(call->attrs, call->shape.rank - 2);
}

static double call_operations(const Node *call) {
  const Node *first = call->operands[0];
  switch (call->prim) {
  case PRIM_CONVOLUTION: return convolution_operations(call);
  case PRIM_ATTENTION: return attention_operations(call);
  case PRIM_ATTENTION_VJP: return 2.5 * attention_operations(call);
  case PRIM_FFT: return 5 * (double)node_size(first) * log2((double)node_dim(first, -1));
  default: return 0;
  }
}

// No more experts are read than the batch has places. Segments are taken to share out the depth.
static void measure_contraction(Step *step) {
  Contraction c = contraction_of(step->call);
  for (int i = 0; i < step->operand_count; i++) {
    const Layout *layout = &step->operands[i];
    int operand = i % step->call->operand_count;
    bool is_part = operand >= CONTRACTION_WEIGHTS && operand < CONTRACTION_WEIGHTS + c.part_count;
    int64_t bytes = is_part || i == operand ? distinct_bytes(layout) : 0,
            matrices = is_part ? layout->shape.dims[0] : 1;
    step->bytes += is_part && c.attrs->grouping == GROUPING_EXPERTS && layout->strides[0]
                       ? bytes / matrices * min64(matrices, c.batch)
                       : bytes;
  }
  double matrices = c.attrs->grouping == GROUPING_SEGMENTS ? 1 : (double)c.batch;
  matrices *= share_of_taps(&c.attrs->windows.filter, c.attrs->windows.axes);
  step->operations += 2 * matrices * (double)(c.m * c.n) * (double)c.k * step_cores(step);
}

// It touches only the places that it updates.
static void measure_scatter(Step *step) {
  step->bytes += min64(node_bytes(step->call), node_bytes(step->call->operands[SCATTER_UPDATES]));
  if (step->operand_count > SCATTER_INDEX) step->bytes += distinct_bytes(&step->operands[SCATTER_INDEX]);
}

void measure_step(const Plan *plan, Step *step) {
  if (step->kernel) measure_kernel(plan, step);
  if (is_contraction(step)) measure_contraction(step);
  if (step->call && step->call->prim == PRIM_SCATTER) measure_scatter(step);
  if (step->kernel) return;
  for (int i = 0; i < step->operand_count; i++) step->bytes += distinct_bytes(&step->operands[i]);
  for (int i = 0; i < step->result_count; i++) step->bytes += distinct_bytes(&step->results[i]);
  step->operations = call_operations(step->call);
}
