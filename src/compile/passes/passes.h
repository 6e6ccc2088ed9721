// The rules that the passes are made of.
#pragma once

#include "compile/passes/rewriter.h"

// Always applied, since fusion and the back ends count on them: nothing empty and no identity is left.
Rule drop_trivial;
// Composites that the back end declines, and scatters and scans in the forms that kernels can hold.
Rule expand_for_target;
// Its part for a transposed convolution: a plain one with more filters, where the target runs that faster.
Rule as_subpixel_convolution;
// Its part for a MATMUL with a tiny result and very many terms.
Rule split_terms;
// Its part for the ARGSORT of an ARGSORT, which is a scatter.
Rule invert_permutation;
// Its part for a REDUCE over short runs that lie apart, as in a channels-last group norm: the axes that this
// function gives, if any, go first.
Rule reduce_columns_first;
Axes axes_beyond_short_runs(const Target *target, Shape shape, Axes axes);
// The squares of a variance over `axes`, of which `columns` go first.
Node *squares_by_columns(Graph *g, Node *x, Axes axes, Axes columns);
// Its part for ATTENTION with few queries over keys and values that are joined, gathered or decoded.
Rule read_cache_in_place;
// Its parts for the results of attention and of its gradient, and for a CONCATENATE of the latter.
Rule keep_token_order, rejoin_result;
// Stands for a node with several results until its RESULT nodes have taken their parts.
Node *bundle_results(Graph *g, const Node *node, Node **results);
Rule fold_constants;
Rule simplify;

// Its part for a MATMUL, a SEGMENTED_MATMUL or a BLOCK_MATMUL.
Rule form_contraction;
// For a CONVOLUTION that the back end claims, if it does so as a CONTRACTION too.
Rule contract_windows;
// Its part for one that is a single product as it stands.
Rule as_one_product;
// And for a SCATTER.
Rule expand_scatter;
// Before that: a scatter that sums products by expert becomes a SEGMENTED_MATMUL.
Rule sum_by_expert;
// After it: what no contraction reads as it is stored is decoded in a kernel.
Rule expand_dequantize;

// A pass of its own, as it needs to know that a convolution has one consumer.
Graph *attach_convolution_epilogues(Context *cx, const Graph *in, const Device *device,
                                    CompileOptions options);

// A reduction over more axes than another of the same data goes in two stages, the first of which can then
// share the other's pass over it.
const Graph *stage_reductions(Context *cx, const Graph *in, const Device *device, CompileOptions options);

// An SVD of a long matrix makes only the vectors that are read.
const Graph *thin_svds(Context *cx, const Graph *in, const Device *device, CompileOptions options);

// A slice of an updated array reads what was written there.
const Graph *forward_updates(Context *cx, const Graph *in, const Device *device, CompileOptions options);

// A product, a softmax and a second product become ATTENTION, with the results that they have as written.
const Graph *recognise_attention(Context *cx, const Graph *in, const Device *device, CompileOptions options);

// The products of each slice of an array with the same weights become one.
const Graph *join_loop_products(Context *cx, const Graph *in, const Device *device, CompileOptions options);

// A product that is split into gates becomes one for each, where a kernel can finish them all.
const Graph *split_gates(Context *cx, const Graph *in, const Device *device, CompileOptions options);

// Where the target can, a sort gives only the places that are read.
const Graph *narrow_sorts(Context *cx, const Graph *in, const Device *device, CompileOptions options);

// Its part for a few places at one end of short rows, which it gives as a sort with SortAttrs would.
Rule select_by_reductions;

// What is computed only for products to read gets aligned rows, where the target gains by them.
const Graph *pad_rows(Context *cx, const Graph *in, const Device *device, CompileOptions options);

// The back ends take the mask of attention only as a function.
const Graph *form_mask_functions(Context *cx, const Graph *in, const Device *device, CompileOptions options);
