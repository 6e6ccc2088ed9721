// The machine that the process runs on.
#pragma once

#include "base/context.h"

const char *processor_name(Context *cx);
// The size of the last level of cache.
int64_t cache_bytes(void);
// Whether this is a Skylake server core, whose ten fill buffers a streamed store or a prefetch holds for
// long.
bool has_few_fill_buffers(void);
// The memory that the process could still take; at least 1.
int64_t free_memory_bytes(void);
