// Stored bytes on their way through shared memory. Threads that each loaded their own unit and scale from
// global memory would ask L2 for a sector at a time, at a third of the speed.
#pragma once

#include "decoding.cuh"
#include "hopper_intrinsics.cuh"
#include "work.cuh"

enum {
  LOADER_TMA,       // one thread asks for boxes
  LOADER_COPY,      // cp.async, which can gather lines
  LOADER_DECODE,    // through a slab and registers: any format, type and alignment
  LOADER_REGISTERS, // likewise, but the warp that decodes weights also multiplies them
};

// SPAN numbers of each of LINES lines of operand O: its codes, its scales, or as a rule all its parts. They
// are copied as aligned 16-byte pieces, so a line keeps its alignment, and zeros follow its end. Lines of
// codes are RESIDUE bytes apart modulo twice that, which suits the banks. Each part starts at a multiple of
// ALIGN.
template <class O, int LINES, int SPAN, int RESIDUE, int ALIGN = 16, int FIRST_PART = 0,
          int END_PART = O::PARTS>
struct Slab {
  typedef typename O::Format Format;
  static constexpr int HELD = SPAN < Format::GRANULE ? Format::GRANULE : SPAN;

  static constexpr int slack(int part) {
    return 16 - common_alignment(O::alignment(part), Format::bytes_before(part, HELD));
  }
  static constexpr int pieces(int part) { return (Format::bytes_before(part, HELD) + slack(part) + 15) / 16; }
  static constexpr int pitch(int part) {
    if (part && pieces(part) == 2) return 32; // a sector
    const int residue = part ? 16 : RESIDUE;
    return (16 * pieces(part) + residue - 1) / residue * residue | residue;
  }
  static constexpr int start(int part) {
    return part > FIRST_PART ? start(part - 1) + (LINES * pitch(part - 1) + ALIGN - 1) / ALIGN * ALIGN : 0;
  }
  static constexpr int BYTES = start(END_PART);

  // Starts to copy from number `first` on, as one of THREADS. locate(line, further) gives the start of the
  // line with the sum of those numbers, and is_live(line) whether to read it. Lines are `length` long.
  // Lines that ARE_EVEN lie at one stride.
  template <int THREADS, bool ARE_EVEN = false, int PART = FIRST_PART, class Locate, class IsLive>
  static INLINE void start_copy(char *slab, int first, int length, Locate locate, IsLive is_live) {
    if constexpr (PART < END_PART) {
      // Threads share out the pieces of a band of lines, and each takes the same ones in every band. Bands
      // are aligned alike, so that a copy costs little more than its own instruction.
      constexpr int PERIOD = !slack(PART) ? 1
                             : ARE_EVEN   ? 16
                                          : LINES,
                    AT_ONCE = THREADS / pieces(PART) / PERIOD * PERIOD,
                    BAND = AT_ONCE < PERIOD  ? PERIOD
                           : AT_ONCE < LINES ? AT_ONCE
                                             : LINES,
                    PLACES = BAND * pieces(PART);
      FOR(round, (PLACES + THREADS - 1) / THREADS) {
        const unsigned place = threadIdx.x % THREADS + round * THREADS;
        if ((round + 1) * THREADS <= PLACES || place < PLACES)
          start_pieces<PART, BAND, ARE_EVEN>(slab, place, first, length, locate, is_live);
      }
      start_copy<THREADS, ARE_EVEN, PART + 1>(slab, first, length, locate, is_live);
    }
  }

  // Where the line that came from `source` lies in the slab.
  static INLINE Line staged(const char *slab, int first, int line, const Line &source) {
    Line found = {};
    point<FIRST_PART>(found, slab, held_from(first), line, source);
    return found;
  }

  // The unit `offset` numbers after the slab's first, in the line that came from `source`.
  static INLINE typename Format::Unit fetch(const char *slab, int first, int line, const Line &source,
                                            int offset, Span span) {
    return Format::fetch(staged(slab, first, line, source), first - held_from(first) + offset, span);
  }

private:
  // Keeps the compiler from holding an address of its own for each band.
  static INLINE const char *unknown_origin(const char *at) {
    unsigned halves[] = {(unsigned)(u64)at, (unsigned)((u64)at >> 32)};
    FOR(i, 2) forget_origin(halves[i]);
    return (const char *)((u64)halves[1] << 32 | halves[0]);
  }

  static INLINE int held_from(int first) { return SPAN < HELD ? first / HELD * HELD : first; }

  template <int PART, int BAND, bool ARE_EVEN, class Locate, class IsLive>
  static INLINE void start_pieces(char *slab, unsigned place, int first, int length, Locate locate,
                                  IsLive is_live) {
    constexpr int PIECES = pieces(PART), PITCH = pitch(PART), START = start(PART);
    constexpr bool IS_SHIFTED = slack(PART) > 0;
    const int line = place / PIECES, byte = place % PIECES * 16;
    const i64 before = Format::bytes_before(PART, held_from(first));
    const int left = least<i64>(Format::bytes_before(PART, length) - before, PITCH),
              skipped = byte - (IS_SHIFTED ? (unsigned)(u64)(locate(line, 0).part[PART] + before) % 16 : 0),
              bytes = left <= most(skipped, 0)         ? 0
                      : IS_SHIFTED || O::ENDS_UNEVENLY ? least(left - skipped, 16)
                                                       : 16;
    char *to = slab + START + line * PITCH + byte;
    const char *from = unknown_origin(locate(line, 0).part[PART] + (before + skipped));
    FOR(band, (LINES + BAND - 1) / BAND) {
      const int further = band * BAND;
      if (further + BAND <= LINES || line + further < LINES)
        start_cut_copy(to + further * PITCH,
                       (ARE_EVEN ? from + further * O::line_bytes(PART)
                                 : locate(line, further).part[PART] + (before + skipped)),
                       is_live(line + further) ? bytes : 0);
    }
  }

  template <int PART>
  static INLINE void point(Line &found, const char *slab, int first, int line, const Line &source) {
    constexpr int PITCH = pitch(PART), START = start(PART);
    constexpr bool IS_SHIFTED = slack(PART) > 0, IS_ALIGNED = O::alignment(PART) == 16;
    const unsigned address =
        (IS_ALIGNED ? 0 : (unsigned)(u64)source.part[PART]) + (unsigned)Format::bytes_before(PART, first);
    found.part[PART] = slab + START + line * PITCH + (IS_SHIFTED ? address % 16 : 0);
    if constexpr (PART + 1 < END_PART) point<PART + 1>(found, slab, first, line, source);
  }
};

// A slab of side A for each core. The TMA fills the parts before BOXED_PARTS, and threads copy the others.
template <class F, int SPAN, int RESIDUE, int FIRST_PART = 0, int END_PART = F::Weights::PARTS>
struct WeightSlabs {
  typedef typename F::Weights W;
  typedef Slab<W, F::TILE_A, SPAN, RESIDUE, 128, FIRST_PART, END_PART> One;
  static constexpr int BYTES = F::CORES * One::BYTES, FIRST_COPIED = F::BOXED_PARTS < FIRST_PART ? FIRST_PART
                                                                     : F::BOXED_PARTS < END_PART
                                                                         ? F::BOXED_PARTS
                                                                         : END_PART;
  static constexpr bool HAS_BOXES = FIRST_PART < FIRST_COPIED, HAS_COPIES = FIRST_COPIED < END_PART;

  // As one of THREADS. Only boxes report to `full`.
  template <int THREADS>
  static INLINE void start(char *slabs, const Operands<F::CORES> &in, const Work &work, int first,
                           Mbarrier *full) {
    if constexpr (HAS_BOXES)
      if (threadIdx.x % THREADS == 0) {
        constexpr int LINE =
            One::pitch(FIRST_PART) + (FIRST_COPIED - FIRST_PART - 1) * One::pitch(END_PART - 1);
        mbarrier_arrive_expecting(full, F::CORES * F::TILE_A * LINE);
        start_boxes<FIRST_PART>(slabs, in, work, first, full);
      }
    FOR(core, F::CORES)
    One::template start_copy<THREADS, true, FIRST_COPIED>(
        slabs + core * One::BYTES, first, F::K,
        [&](int row, int further) { return source(in, work, core, row, further); },
        [&](int row) { return F::N % F::TILE_A == 0 || work.a.first + row < F::N; });
  }

  static INLINE Line line(const char *slabs, const Operands<F::CORES> &in, const Work &work, int first,
                          int core, int row, int further) {
    return One::staged(slabs + core * One::BYTES, first, row + further, source(in, work, core, row, further));
  }

private:
  static INLINE Line source(const Operands<F::CORES> &in, const Work &work, int core, int row, int further) {
    return line_of<W>(in.weights[core], work.weights_matrix, work.a.first + row, further);
  }

  // The TMA sees lines as 8-byte words, and fills a slab's padding too.
  template <int PART>
  static INLINE void start_boxes(char *slabs, const Operands<F::CORES> &in, const Work &work, int first,
                                 Mbarrier *full) {
    constexpr int START = One::start(PART);
    FOR(core, F::CORES)
    tma_load<1>(slabs + core * One::BYTES + START, in.weights[core].maps[PART],
                W::Format::bytes_before(PART, first) / 16 * 2, work.a.first,
                W::IS_BATCHED ? work.weights_matrix : 0, full);
    if constexpr (PART + 1 < FIRST_COPIED) start_boxes<PART + 1>(slabs, in, work, first, full);
  }
};
