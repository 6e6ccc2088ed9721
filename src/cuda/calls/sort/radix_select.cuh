// Some neighbouring places of each sorted row, by radix selection. Elements are ordered by key and then
// position, so no two are equal. Each pass tallies one more digit of those that may stand at the first or
// last wanted place, until few enough lie between the two to be sorted on chip. All counts are integers, so
// the order of the atomic operations changes no result.
#pragma once

#include "sort_order.cuh"

// F is the form that select.c describes.
template <class F> struct RadixSelection {
  using Order = typename F::Order;
  using Bits = typename Order::Bits;
  static constexpr int BINS = 1 << F::DIGIT_BITS, KEY_BITS = 8 * sizeof(Bits), UNROLLED = 8;
  static constexpr int KEY_PASSES = (KEY_BITS + F::DIGIT_BITS - 1) / F::DIGIT_BITS;
  static constexpr u32 LENGTH = F::LENGTH, LAST = F::FIRST + F::COUNT - 1;

  struct Element {
    Bits key;
    u32 position;

    __device__ Element masked(Element mask) const {
      return {(Bits)(key & mask.key), position & mask.position};
    }
    __device__ bool operator==(Element b) const { return key == b.key && position == b.position; }
    __device__ bool operator<(Element b) const {
      return key < b.key || (key == b.key && position < b.position);
    }
  };

  // The elements with these leading digits stand at the places from `start` up to `end`.
  struct Bucket {
    Element digits;
    u32 start, end;
  };

  // Around the first wanted place and the last. An end of the row needs no search.
  struct State {
    Bucket buckets[2];
    Element known; // the bits that the digits so far cover

    __device__ u32 start() const { return is_searched(0) ? buckets[0].start : 0; }
    __device__ u32 size() const { return (is_searched(1) ? buckets[1].end : LENGTH) - start(); }
    __device__ bool is_done() const { return size() <= F::CAPACITY; }
  };

  static constexpr __device__ bool is_searched(int side) { return side ? LAST + 1 < LENGTH : F::FIRST > 0; }
  static constexpr int SIDES = (F::FIRST > 0) + (LAST + 1 < LENGTH);
  typedef u32 Tallies[SIDES * BINS];
  static __device__ int first_bin(int side) { return SIDES == 2 ? side * BINS : 0; }

  static __device__ State whole_row() { return {{{{}, 0, LENGTH}, {{}, 0, LENGTH}}, {}}; }

  // The last digit of a key or a position may overlap the one before.
  static __device__ int shift_of(int pass) {
    int shift = pass < KEY_PASSES ? KEY_BITS - (pass + 1) * F::DIGIT_BITS
                                  : F::POSITION_BITS - (pass - KEY_PASSES + 1) * F::DIGIT_BITS;
    return shift < 0 ? 0 : shift;
  }
  static __device__ Element with_digit(Element e, int pass, u32 digit) {
    if (pass < KEY_PASSES) return {(Bits)(e.key | (Bits)digit << shift_of(pass)), e.position};
    return {e.key, e.position | digit << shift_of(pass)};
  }

  template <class Visit>
  static __device__ __forceinline__ void each_element(const Bits *row, u32 first, u32 end, Visit visit) {
    u32 at = first + threadIdx.x;
    for (; at + (UNROLLED - 1) * F::THREADS < end; at += UNROLLED * F::THREADS) {
      Bits loaded[UNROLLED];
      const Bits *from = row + at;
#pragma unroll
      for (int i = 0; i < UNROLLED; i++) loaded[i] = from[i * F::THREADS];
#pragma unroll
      for (int i = 0; i < UNROLLED; i++) visit(Element{Order::key(loaded[i]), at + i * F::THREADS});
    }
#pragma unroll 4
    for (; at < end; at += F::THREADS) visit(Element{Order::key(row[at]), at});
  }

  static __device__ __forceinline__ void tally(const Bits *row, u32 first, u32 end, State state, int pass,
                                               u32 *tallies) {
    for (int i = threadIdx.x; i < SIDES * BINS; i += F::THREADS) tallies[i] = 0;
    __syncthreads();
    const int shift = shift_of(pass);
    if (pass == 0) // every element counts, for both sides alike
      each_element(row, first, end, [&](Element e) { atomicAdd(&tallies[e.key >> shift_of(0)], 1); });
    else
      each_element(row, first, end, [&](Element e) {
#pragma unroll
        for (int side = 0; side < 2; side++) {
          if (!is_searched(side) || !(e.masked(state.known) == state.buckets[side].digits)) continue;
          u32 digit = (pass < KEY_PASSES ? (u32)(e.key >> shift) : e.position >> shift) % BINS;
          atomicAdd(&tallies[first_bin(side) + digit], 1);
        }
      });
    __syncthreads();
  }

  // The part of the bucket that holds `place`.
  static __device__ __forceinline__ Bucket narrowed(Bucket bucket, const u32 *tallies, int pass, u32 place) {
    constexpr int OWN = (BINS + F::THREADS - 1) / F::THREADS;
    __shared__ Bucket chosen;
    u32 counts[OWN], sum = 0;
#pragma unroll
    for (int i = 0; i < OWN; i++) sum += counts[i] = threadIdx.x < BINS ? tallies[threadIdx.x * OWN + i] : 0;
    u32 start = bucket.start + sum_before<F::THREADS>(sum);
#pragma unroll
    for (int i = 0; i < OWN; start += counts[i++])
      if (place - start < counts[i])
        chosen = {with_digit(bucket.digits, pass, threadIdx.x * OWN + i), start, start + counts[i]};
    __syncthreads();
    return chosen;
  }

  static __device__ __forceinline__ void narrow(State &state, const u32 *tallies, int pass) {
#pragma unroll
    for (int side = 0; side < 2; side++)
      if (is_searched(side))
        state.buckets[side] = narrowed(state.buckets[side], tallies + (pass ? first_bin(side) : 0), pass,
                                       side ? LAST : F::FIRST);
    state.known = with_digit(state.known, pass, BINS - 1);
  }

  static __device__ __forceinline__ void collect(const Bits *row, u32 first, u32 end, State state,
                                                 Element *list, u32 *count) {
    each_element(row, first, end, [&](Element e) {
      Element digits = e.masked(state.known);
      if (!(is_searched(0) && digits < state.buckets[0].digits) &&
          !(is_searched(1) && state.buckets[1].digits < digits))
        list[atomicAdd(count, 1)] = e;
    });
  }

  // A bitonic sort of the list, which is in shared memory, and the results from it.
  static __device__ __forceinline__ void finish(const Bits *row, State state, Element *list, Bits *values,
                                                u32 *positions) {
    const u32 size = state.size(), padded = size > 1 ? 2u << (31 - __clz(size - 1)) : 1;
    for (u32 i = size + threadIdx.x; i < padded; i += F::THREADS) list[i] = {LAST_KEY<Bits>, ~0u};
    for (u32 run = 2; run <= padded; run *= 2)
      for (u32 apart = run / 2; apart; apart /= 2) {
        __syncthreads();
        for (u32 pair = threadIdx.x; pair < padded / 2; pair += F::THREADS) {
          u32 i = 2 * pair - (pair & (apart - 1));
          Element a = list[i], b = list[i + apart];
          if ((b < a) == !(i & run)) list[i] = b, list[i + apart] = a;
        }
      }
    __syncthreads();
    for (u32 i = threadIdx.x; i < F::COUNT; i += F::THREADS) {
      u32 position = list[F::FIRST - state.start() + i].position;
      if (values) values[(i64)blockIdx.x * F::COUNT + i] = row[position];
      if (positions) positions[(i64)blockIdx.x * F::COUNT + i] = position;
    }
  }

  // A block takes a whole row.
  static __device__ void select(const Bits *source, Bits *values, u32 *positions) {
    __shared__ union {
      Tallies tallies;
      Element list[F::CAPACITY];
    } shared;
    __shared__ u32 count;
    const Bits *row = source + (i64)blockIdx.x * LENGTH;
    State state = whole_row();
    if (threadIdx.x == 0) count = 0;
#pragma unroll 1
    for (int pass = 0; !state.is_done(); pass++) {
      tally(row, 0, LENGTH, state, pass, shared.tallies);
      narrow(state, shared.tallies, pass);
    }
    collect(row, 0, LENGTH, state, shared.list, &count);
    finish(row, state, shared.list, values, positions);
  }

  // Where rows are few and long, blocks take parts of them, and each pass is a launch. This is a row's
  // workspace.
  struct Progress {
    Tallies tallies[F::PASSES];
    u32 count;
    State states[F::PASSES + 1]; // before each pass
    Element list[F::CAPACITY];
  };
  static_assert(F::PARTS == 1 || sizeof(Progress) <= F::PROGRESS_BYTES);

  static __device__ void begin(Progress *all) {
    Progress &progress = all[blockIdx.x];
    for (int i = threadIdx.x; i < F::PASSES * SIDES * BINS; i += F::THREADS)
      progress.tallies[i / (SIDES * BINS)][i % (SIDES * BINS)] = 0;
    if (threadIdx.x == 0) progress.count = 0;
  }

  // Goes on from the pass before, and tallies; after the last one, collects.
  static __device__ void advance(const Bits *source, int pass, Progress *all) {
    __shared__ Tallies tallies;
    const u32 part = blockIdx.x % F::PARTS, first = (u64)LENGTH * part / F::PARTS,
              end = (u64)LENGTH * (part + 1) / F::PARTS;
    const Bits *row = source + (i64)(blockIdx.x / F::PARTS) * LENGTH;
    Progress &progress = all[blockIdx.x / F::PARTS];
    State state = pass ? progress.states[pass - 1] : whole_row();
    if (pass && !state.is_done()) narrow(state, progress.tallies[pass - 1], pass - 1);
    if (part == 0 && threadIdx.x == 0) progress.states[pass] = state;
    if (pass == F::PASSES) return collect(row, first, end, state, progress.list, &progress.count);
    if (state.is_done()) return;
    tally(row, first, end, state, pass, tallies);
    for (int i = threadIdx.x; i < SIDES * BINS; i += F::THREADS)
      if (tallies[i]) atomicAdd(&progress.tallies[pass][i], tallies[i]);
  }

  static __device__ void conclude(const Bits *source, const Progress *all, Bits *values, u32 *positions) {
    __shared__ Element list[F::CAPACITY];
    const Progress &progress = all[blockIdx.x];
    for (u32 i = threadIdx.x; i < progress.count; i += F::THREADS) list[i] = progress.list[i];
    finish(source + (i64)blockIdx.x * LENGTH, progress.states[F::PASSES], list, values, positions);
  }
};
