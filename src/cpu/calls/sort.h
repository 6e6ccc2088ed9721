// The methods of SORT and ARGSORT, for *_simd.c files. All are stable, so the choice never shows in a result.
#pragma once

#include "cpu/calls/calls.h"
#include "cpu/simd.h"

// What is asked of each row: `count` places of its sorted form, from `first` on.
typedef struct {
  DType dtype;
  int size; // of an element
  bool gives_positions;
  int64_t length, first, count;
} Order;

// A complex key forgets too much to give the element back.
static inline bool carries_positions(const Order *order) {
  return order->gives_positions || order->dtype == DT_COMPLEX64;
}
static inline int key_size(const Order *order) { return order->size == 8 ? 8 : 4; }
static inline int result_size(const Order *order) { return order->gives_positions ? 4 : order->size; }

typedef unsigned __int128 Item;

// `size` is a constant wherever these are inlined.
SIMD Item get(const void *array, int size, int64_t i) {
  switch (size) {
  case 1: return ((const uint8_t *)array)[i];
  case 2: return ((const uint16_t *)array)[i];
  case 4: return ((const uint32_t *)array)[i];
  case 8: return ((const uint64_t *)array)[i];
  default: return ((const Item *)array)[i];
  }
}

SIMD void put(void *array, int size, int64_t i, Item value) {
  switch (size) {
  case 1: ((uint8_t *)array)[i] = (uint8_t)value; break;
  case 2: ((uint16_t *)array)[i] = (uint16_t)value; break;
  case 4: ((uint32_t *)array)[i] = (uint32_t)value; break;
  case 8: ((uint64_t *)array)[i] = (uint64_t)value; break;
  default: ((Item *)array)[i] = value;
  }
}

#define WITH_ELEMENT_SIZE(size, function, ...)                                                               \
  ((size) == 1   ? function(1, __VA_ARGS__)                                                                  \
   : (size) == 2 ? function(2, __VA_ARGS__)                                                                  \
   : (size) == 4 ? function(4, __VA_ARGS__)                                                                  \
                 : function(8, __VA_ARGS__))

// A key is an unsigned number in the order of its type, with no more bits than the element. The two zeros
// have one key, and all NaNs the last. Gives whether a float was a negative zero or a NaN.
#define encode_keys ISA_NAME(encode_keys)
bool encode_keys(const Order *order, const void *elements, int64_t count, void *keys);
#define decode_keys ISA_NAME(decode_keys)
void decode_keys(const Order *order, const void *keys, int64_t count, void *elements);
// Copies a row's zeros and NaNs again, in their first order, over what their keys were decoded to.
#define restore_ties ISA_NAME(restore_ties)
void restore_ties(const Order *order, const void *row, void *result);

// One row, which `parts` threads share.
#define radix_bytes ISA_NAME(radix_bytes)
int64_t radix_bytes(const Order *order, int parts);
#define radix_cycles ISA_NAME(radix_cycles)
double radix_cycles(const Order *order);
#define sort_by_radix ISA_NAME(sort_by_radix)
void sort_by_radix(const Order *order, int parts, const char *input, char *result, char *scratch);

// Many rows, one to each lane.
#define LONGEST_NETWORK 4096
typedef struct Network Network;
#define plan_network ISA_NAME(plan_network)
const Network *plan_network(Context *cx, const Order *order);
#define network_bytes ISA_NAME(network_bytes)
int64_t network_bytes(const Order *order, int64_t rows);
// For LANES rows or fewer.
#define network_cycles ISA_NAME(network_cycles)
double network_cycles(const Order *order);
#define sort_by_network ISA_NAME(sort_by_network)
void sort_by_network(const Order *order, const Network *network, int64_t rows, const char *input,
                     char *result, char *scratch);

// How far the wanted places reach from the nearer end of the row.
static inline int64_t selection_depth(const Order *order) {
  return min64(order->first + order->count, order->length - order->first);
}
// One row of at most UINT32_MAX elements, which `parts` threads share.
#define selection_bytes ISA_NAME(selection_bytes)
int64_t selection_bytes(const Order *order, int parts);
#define selection_cycles ISA_NAME(selection_cycles)
double selection_cycles(const Order *order);
#define sort_by_selection ISA_NAME(sort_by_selection)
void sort_by_selection(const Order *order, int parts, const char *input, char *result, char *scratch);

// Likewise, for places at any depth.
#define buckets_bytes ISA_NAME(buckets_bytes)
int64_t buckets_bytes(const Order *order, int parts);
#define buckets_cycles ISA_NAME(buckets_cycles)
double buckets_cycles(const Order *order);
#define sort_by_buckets ISA_NAME(sort_by_buckets)
void sort_by_buckets(const Order *order, int parts, const char *input, char *result, char *scratch);
