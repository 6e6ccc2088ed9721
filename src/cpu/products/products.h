// CONTRACTION: a product that finishes each block of its sums while that is in the cache.
#pragma once

#include "cpu/call.h"
#include "cpu/products/epilogue.h"
#include "cpu/products/windows.h"

typedef struct ProductMethod ProductMethod;

// Each method's own state starts with this.
typedef struct {
  const ProductMethod *method;
  Contraction c;
  int cores;
  Epilogue epilogue;
  const Windows *windows;  // of a convolution
  int64_t prepacked_bytes; // for each core, if it would rather have its weights packed ahead
  DType prepacked_type;
  int64_t prepacked_partners; // of depthwise filters, which have an order of their own
} Product;

// As the Backend's members. Operands may lie at any byte address.
bool product_claims(const Node *node);
bool product_accepts(const Node *node, int operand, const Layout *layout);
bool product_takes_epilogue(const Node *node, int cores, EpilogueKind kind);
int64_t product_parts(const Step *step);
const Product *product_lower(Context *cx, Step *step);
void product_prepack(const Product *product, const Layout *layout, const void *weights, float *to);
// `arguments` are the epilogue's. `prepacked` has each core's weights, or NULLs.
void product_run(const Product *product, const Call *call, const Span *arguments,
                 const float *const *prepacked);
