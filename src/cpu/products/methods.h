// The ways to multiply, and what they share.
#pragma once

#include "cpu/products/products.h"

// One evaluation.
typedef struct {
  const Product *product;
  const Call *call;
  const Span *arguments;
  const float *const *prepacked;
} ProductRun;

struct ProductMethod {
  // Neither of these is asked about a convolution.
  bool (*claims)(const Node *node);
  // Only asked about x and the parts of the weights.
  bool (*accepts)(const Node *node, int operand, const Layout *layout);
  // Completes a copy of `common`, and sets the step's workspace.
  const Product *(*lower)(Context *cx, Step *step, Product common);
  void (*run)(const ProductRun *run);
  void (*prepack)(const Product *product, const Layout *layout, const void *weights, float *to);
};

// The packed product or BLAS, a panel to a task; and bands of few rows that share a matrix of weights.
extern const ProductMethod panel_method, band_method;
ISA_DECLARE(const ProductMethod, depthwise_method);

// With a shorter depth, bands spend too long adding up the lanes of their sums.
#define LEAST_PLAIN_DEPTH 256
// Whether bands could multiply these weights where they lie, with no decoder.
bool has_plain_rows(const Step *step);

static inline void finish_sums(const ProductRun *run, const SumsBlock *block, int thread) {
  epilogue_finish(&run->product->epilogue, run->call, run->arguments, block, thread);
}
