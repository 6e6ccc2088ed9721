// The limits on what mlxrun accepts, all far above real use. Past one, it refuses with status 2.
#pragma once

#define MAX_RANK 32                           // dimensions of an array
#define MAX_ELEMENTS (1LL << 56)              // of one array, so that byte counts and offsets cannot overflow
#define MAX_NODES (1 << 24)                   // primitives in a graph
#define MAX_GRAPH_FILE_BYTES (1LL << 30)      // a JSON or text graph
#define MAX_TENSOR_HEADER_BYTES (100LL << 20) // the header of a tensor file
#define MAX_NESTING 200                       // brackets, blocks and containers inside one another
#define MAX_CALL_DEPTH 200                    // calls, includes and imports in a text graph
#define MAX_EVALUATION_DEPTH 2000             // expressions and blocks in progress, over all those calls
#define MAX_FOLDED_ELEMENTS                                                                                  \
  (1 << 22) // that a constant may grow to by folding; a larger one is left to run time

#ifndef MAX_BUILD_STEPS             // the fuzzers lower these two
#define MAX_BUILD_STEPS 100000000LL // operations that a text graph may run while it builds
#define MAX_BUILD_BYTES (1LL << 30) // memory that a text graph may take while it builds
#endif
