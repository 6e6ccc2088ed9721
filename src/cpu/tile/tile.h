// A thread's place in a tile program.
#pragma once

#include "cpu/tile/program.h"

typedef struct {
  const TileProgram *program;
  const Span *arguments;
  char *scratch;
  View *views; // by slot
  uint32_t *fault;
  int lanes[FORM_COUNT], rows[FORM_COUNT];
  int64_t rows_end;                                          // unless 0, where the tile is cut short
  int64_t inner_tile;                                        // its number in the sweep
  const int64_t *first, *end;                                // by axis: the box that the tiles stay in
  int64_t position[MAX_KERNEL_AXES], ahead[MAX_KERNEL_AXES]; // of this tile and of the one to prefetch
} Tile;

static inline View register_view(const Tile *tile, SlotId slot) {
  const Register *place = &tile->program->registers[slot];
  return (View){tile->scratch + place->offset, place->step, place->pitch};
}

// Points every slot at its register.
void start_views(Tile *tile);
// Works out the tile's size, and which one to prefetch, from its position.
void measure_tile(Tile *tile);
// Goes to the next tile along the axes from `first` up to `end`. After the last it goes back to the first,
// and gives false.
bool advance_tile(Tile *tile, int first, int end);
void run_stage(Tile *tile, int stage);

// The value of a track at the first lane of row y.
int64_t track_at(const Tile *tile, const Track *track, int y);

void run_load(Tile *tile, const Op *op);
void run_store(Tile *tile, const Op *op);
void run_aim(Tile *tile, const Op *op);
Lookahead start_lookahead(const Tile *tile, const Prefetches *prefetches, LineRuns runs[MAX_LOOKAHEADS]);
