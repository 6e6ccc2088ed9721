// The tiles of a sweep on sm_90, and the launch that finds which of them a mask hides.
#pragma once

#include "attention_rules.cuh"

// What the mask does to a tile of scores.
enum TileKind : unsigned char { TILE_HIDDEN, TILE_PLAIN, TILE_MASKED };

template <class F> struct SweepTiles {
  static constexpr int HELD = 64 * F::CONSUMERS, STREAMED = F::STREAMED;
  static constexpr int TOKENS = F::HOLDS_KEYS ? STREAMED : HELD, KEYS = F::HOLDS_KEYS ? HELD : STREAMED;
  static constexpr int ALL_HELD = F::HOLDS_KEYS ? (int)F::KEYS : (int)F::TOKENS,
                       ALL_STREAMED = F::HOLDS_KEYS ? (int)F::TOKENS : (int)F::KEYS;

  static INLINE Range seen_from(const Band<F> &band, Range held) {
    return F::HOLDS_KEYS ? band.tokens_that_see(held) : band.keys_seen_by(held);
  }
};

// A block for each entry of F::Kinds, in row-major order.
template <class F, class... Arrays> INLINE void classify_tiles(TileKind *kinds, Arrays... arrays) {
  typedef SweepTiles<F> Tiles;
  constexpr int TOKENS = F::SIEVE_TOKENS < Tiles::TOKENS ? F::SIEVE_TOKENS : Tiles::TOKENS;
  unsigned batch = blockIdx.x;
  const int first_key = take_digit(batch, (F::KEYS + Tiles::KEYS - 1) / Tiles::KEYS) * Tiles::KEYS;
  const int first_token = take_digit(batch, (F::SIEVE_TOKENS + TOKENS - 1) / TOKENS) * TOKENS;
  const int head = take_digit(batch, F::SIEVE_HEADS);
  const Range seen = Band<F>(batch, nullptr).keys_seen_by({first_token, first_token + TOKENS});
  if (F::SIEVE_TOKENS > 1 && (first_key >= seen.end || first_key + Tiles::KEYS <= seen.first)) return;
  bool shows = false, changes = !F::SIEVE_IS_MASK;
#pragma unroll 8
  for (unsigned i = threadIdx.x; i < TOKENS * Tiles::KEYS; i += F::CLASSIFYING_THREADS) {
    const int token = least<int>(first_token + i / Tiles::KEYS, F::SIEVE_TOKENS - 1);
    const f32 added = Scoring<F>::sieve({{arrays...}}, {(int)batch, head, token},
                                        least<int>(first_key + i % Tiles::KEYS, F::KEYS - 1));
    shows |= added != HIDDEN, changes |= added != 0;
  }
  shows = __syncthreads_or(shows), changes = __syncthreads_or(changes);
  if (threadIdx.x == 0) kinds[blockIdx.x] = !shows ? TILE_HIDDEN : changes ? TILE_MASKED : TILE_PLAIN;
}
