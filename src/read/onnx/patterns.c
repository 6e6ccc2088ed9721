// GELU and the norms, as exporters spell them out for opsets that lack them.
#include "read/onnx/operator.h"

enum { MOST_FACTORS = 6 };

// A product, with its constant factors and divisors gathered.
typedef struct {
  double scale;
  Node *factors[MOST_FACTORS];
  int count;
} Product;

static bool gather_factors(const OpCall *c, Node *x, Node *atom, int depth, Product *p) {
  double value;
  if (x != atom && depth < MOST_FACTORS) {
    if (constant_real(c, x, &value)) {
      p->scale *= value;
      return true;
    }
    if (x->prim == PRIM_MULTIPLY)
      return gather_factors(c, x->operands[0], atom, depth + 1, p) &&
             gather_factors(c, x->operands[1], atom, depth + 1, p);
    if (x->prim == PRIM_DIVIDE && constant_real(c, x->operands[1], &value)) {
      p->scale /= value;
      return gather_factors(c, x->operands[0], atom, depth + 1, p);
    }
  }
  if (p->count == MOST_FACTORS) return false;
  p->factors[p->count++] = x;
  return true;
}

// `atom`, which may be NULL, is not taken apart. A product that is too long has no factors.
static Product product_of(const OpCall *c, Node *x, Node *atom) {
  Product p = {.scale = 1};
  return gather_factors(c, x, atom, 0, &p) ? p : (Product){0};
}

// To within the rounding of constants of the node's type.
static bool is_about(const Node *node, double value, double wanted) {
  double step = node->dtype == DT_BFLOAT16  ? 0x1p-7
                : node->dtype == DT_FLOAT16 ? 0x1p-10
                : node->dtype == DT_FLOAT32 ? 0x1p-22
                                            : 0x1p-51;
  return fabs(value - wanted) <= step * wanted;
}

// Whether y is scale * x^power.
static bool is_monomial(const OpCall *c, Node *y, Node *x, double scale, double power) {
  Product p = product_of(c, y, x);
  for (int i = 0; i < p.count; i++) {
    double exponent = 1;
    const Node *factor = p.factors[i];
    if (factor != x && (factor->prim != PRIM_POWER || factor->operands[0] != x ||
                        !constant_real(c, factor->operands[1], &exponent) || exponent < 1))
      return false;
    power -= exponent;
  }
  return power == 0 && is_about(y, p.scale, scale);
}

// The other term, if `sum` adds a constant to one.
static Node *beside_constant(const OpCall *c, const Node *sum, double *constant) {
  for (int i = 0; sum && sum->prim == PRIM_ADD && i < 2; i++)
    if (constant_real(c, sum->operands[i], constant)) return sum->operands[1 - i];
  return NULL;
}

static bool is_tanh_argument(const OpCall *c, Node *y, Node *x) {
  Product p = product_of(c, y, x);
  if (p.count != 1 || !is_about(y, p.scale, sqrt(2 / M_PI)) || p.factors[0]->prim != PRIM_ADD) return false;
  Node **terms = p.factors[0]->operands;
  return (terms[0] == x || terms[1] == x) && is_monomial(c, terms[terms[0] == x], x, 0.044715, 3);
}

// x * (1 + erf(x / sqrt(2))) / 2 or its tanh form, in any order. x may itself be a product.
static Node *as_gelu(const OpCall *c, Node *product) {
  Product whole = product_of(c, product, NULL);
  for (int i = 0; i < whole.count; i++) {
    double one;
    const Node *gate = beside_constant(c, whole.factors[i], &one);
    if (!gate || one != 1 || (gate->prim != PRIM_ERF && gate->prim != PRIM_TANH)) continue;
    Node *argument = gate->operands[0];
    if (argument->prim != PRIM_MULTIPLY && argument->prim != PRIM_DIVIDE) continue;
    Node *candidates[] = {argument->operands[0], argument->operands[1], whole.factors[!i]};
    for (size_t n = 0; n < COUNT_OF(candidates) && whole.count > 1; n++) {
      Node *x = candidates[n];
      Product p = product_of(c, product, x);
      if (p.count != 2 || p.scale != 0.5 || p.factors[p.factors[0] != x] != x ||
          p.factors[p.factors[0] == x] != whole.factors[i])
        continue;
      if (gate->prim == PRIM_ERF ? is_monomial(c, argument, x, M_SQRT1_2, 1)
                                 : is_tanh_argument(c, argument, x))
        return build_gelu(c->g, x, gate->prim == PRIM_ERF ? GELU_EXACT : GELU_TANH);
    }
  }
  return NULL;
}

static Node *past(Node *x, Prim prim) { return x->prim == prim ? x->operands[0] : x; }

// What ReduceMean took the mean of, if over the last axis alone; otherwise NULL.
static Node *averaged_rows(const OpCall *c, Node *mean) {
  double count;
  Node *quotient = dtype_is_half(mean->dtype) ? past(mean, PRIM_ASTYPE) : mean;
  if (quotient->prim != PRIM_DIVIDE || !constant_real(c, quotient->operands[1], &count)) return NULL;
  const Node *sum = quotient->operands[0];
  if (sum->prim != PRIM_REDUCE || ATTRS(ReduceAttrs, sum)->reducer != REDUCER_SUM || !sum->shape.rank)
    return NULL;
  Node *x = quotient == mean ? sum->operands[0] : past(sum->operands[0], PRIM_ASTYPE);
  return ATTRS(ReduceAttrs, sum)->axes == axis_bit(x->shape.rank - 1) && count == (double)node_dim(x, -1)
             ? x
             : NULL;
}

static bool is_same_difference(const Node *a, const Node *b) {
  return a->prim == PRIM_SUBTRACT && b->prim == PRIM_SUBTRACT && a->operands[0] == b->operands[0] &&
         past(a->operands[1], PRIM_BROADCAST) == past(b->operands[1], PRIM_BROADCAST);
}

// x / root, where root is sqrt(mean(x^2) + eps), and x may be a difference from its mean.
static Node *as_norm(const OpCall *c, Node *x, Node *root) {
  double eps;
  Node *mean = root->prim == PRIM_SQRT ? beside_constant(c, root->operands[0], &eps) : NULL;
  Node *squares = mean ? averaged_rows(c, mean) : NULL;
  if (!squares || !squares->operand_count) return NULL;
  Node *base = squares->operands[0];
  if ((base != x && !is_same_difference(base, x)) || !is_monomial(c, squares, base, 1, 2)) return NULL;
  bool is_centred =
      x->prim == PRIM_SUBTRACT && averaged_rows(c, past(x->operands[1], PRIM_BROADCAST)) == x->operands[0];
  return build_norm(c->g, is_centred ? PRIM_LAYER_NORM : PRIM_RMS_NORM, is_centred ? x->operands[0] : x, eps);
}

Node *recognise_composite(const OpCall *c, Node *product) {
  if (!dtype_is_float(product->dtype) || !node_size(product) || is_constant(c, product)) return product;
  Node *found = as_gelu(c, product);
  if (!found && product->prim == PRIM_DIVIDE)
    found = as_norm(c, product->operands[0], past(product->operands[1], PRIM_BROADCAST));
  for (int i = 0; i < 2 && !found && product->prim == PRIM_MULTIPLY; i++) {
    double one;
    const Node *scale = past(product->operands[i], PRIM_BROADCAST);
    if (scale->prim == PRIM_DIVIDE && constant_real(c, scale->operands[0], &one) && one == 1)
      found = as_norm(c, product->operands[1 - i], scale->operands[1]);
  }
  if (!found || !shape_equal(found->shape, product->shape)) return product;
  found->op = found->prim == PRIM_GELU       ? "Gelu"
              : found->prim == PRIM_RMS_NORM ? "RMSNormalization"
                                             : "LayerNormalization";
  return found;
}
