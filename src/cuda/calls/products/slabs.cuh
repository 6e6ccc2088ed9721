// Stored bytes on their way through shared memory. Threads that each loaded their own unit and scale from
// global memory would ask L2 for a sector at a time, at a third of the speed.
#pragma once

#include "work.cuh"

enum {
  LOADER_TMA,    // one thread asks for boxes
  LOADER_COPY,   // cp.async, which can gather lines
  LOADER_DECODE, // through a slab and registers: any format, type and alignment
};

// SPAN numbers of each of LINES lines of operand O, with their scales. They are copied as aligned 16-byte
// pieces, so a line keeps its alignment. Lines of codes are RESIDUE bytes apart modulo twice that, which
// suits the banks. Each part starts at a multiple of ALIGN.
template <class O, int LINES, int SPAN, int RESIDUE, int ALIGN = 16> struct Slab {
  typedef typename O::Format Format;
  static constexpr int HELD = SPAN < Format::GRANULE ? Format::GRANULE : SPAN;

  static constexpr int slack(int part) {
    return 16 - common_alignment(O::alignment(part), Format::bytes_before(part, HELD));
  }
  static constexpr int pieces(int part) { return (Format::bytes_before(part, HELD) + slack(part) + 15) / 16; }
  static constexpr int pitch(int part) {
    const int residue = part ? 16 : RESIDUE;
    return (16 * pieces(part) + residue - 1) / residue * residue | residue;
  }
  static constexpr int start(int part) {
    return part ? start(part - 1) + (LINES * pitch(part - 1) + ALIGN - 1) / ALIGN * ALIGN : 0;
  }
  static constexpr int BYTES = start(O::PARTS);

  // Starts to copy from number `first` on, as one of THREADS. locate(line, further) gives the start of the
  // line with the sum of those numbers, and is_live(line) whether to read it. Lines are `length` long.
  template <int THREADS, int PART = 0, class Locate, class IsLive>
  static INLINE void start_copy(char *slab, int first, int length, Locate locate, IsLive is_live) {
    constexpr int PIECES = pieces(PART), PITCH = pitch(PART), START = start(PART),
                  ROUNDS = (LINES * PIECES + THREADS - 1) / THREADS;
    constexpr bool KEEPS_PIECE = THREADS % PIECES == 0, IS_SHIFTED = slack(PART) > 0;
    const i64 before = Format::bytes_before(PART, held_from(first));
    const int left = least<i64>(Format::bytes_before(PART, length) - before, 16 * PIECES);
    FOR(round, ROUNDS) {
      const unsigned place = threadIdx.x % THREADS + (KEEPS_PIECE ? 0 : round * THREADS);
      const int line = place / PIECES, further = KEEPS_PIECE ? round * (THREADS / PIECES) : 0,
                byte = place % PIECES * 16;
      if (LINES * PIECES % THREADS && line + further >= LINES) continue;
      const char *from = locate(line, further).part[PART] + before;
      const int shift = IS_SHIFTED ? (unsigned)(u64)from % 16 : 0;
      fetch_run<4>((unsigned *)(slab + START + (line + further) * PITCH + byte),
                   Source<unsigned>{(const unsigned *)(from + (byte - shift)),
                                    is_live(line + further) && left > 0 && byte - shift < left});
    }
    if constexpr (PART + 1 < O::PARTS) start_copy<THREADS, PART + 1>(slab, first, length, locate, is_live);
  }

  // The unit `offset` numbers after the slab's first, in the line that came from `source`.
  static INLINE typename Format::Unit fetch(const char *slab, int first, int line, const Line &source,
                                            int offset, Span span) {
    Line staged = {};
    point<0>(staged, slab, held_from(first), line, source);
    return Format::fetch(staged, first - held_from(first) + offset, span);
  }

private:
  static INLINE int held_from(int first) { return SPAN < HELD ? first / HELD * HELD : first; }

  template <int PART>
  static INLINE void point(Line &staged, const char *slab, int first, int line, const Line &source) {
    constexpr int PITCH = pitch(PART), START = start(PART);
    constexpr bool IS_SHIFTED = slack(PART) > 0;
    staged.part[PART] =
        slab + START + line * PITCH +
        (IS_SHIFTED ? ((unsigned)(u64)source.part[PART] + (unsigned)Format::bytes_before(PART, first)) % 16
                    : 0);
    if constexpr (PART + 1 < O::PARTS) point<PART + 1>(staged, slab, first, line, source);
  }
};
