// CONTRACTION: a product that finishes each block of its sums while that is in the cache.
#pragma once

#include "cpu/call.h"
#include "cpu/products/epilogue.h"

typedef struct ProductMethod ProductMethod;

// Each method's own state starts with this.
typedef struct {
  const ProductMethod *method;
  Contraction c;
  int cores;
  Epilogue epilogue;
} Product;

// As the Backend's members. Operands may lie at any byte address.
bool product_claims(const Node *node);
bool product_accepts(const Node *node, int operand, const Layout *layout);
bool product_takes_epilogue(const Node *node, int cores, EpilogueKind kind);
int64_t product_parts(const Step *step);
const Product *product_lower(Context *cx, Step *step);
// `arguments` are the epilogue's.
void product_run(const Product *product, const Call *call, const Span *arguments);
