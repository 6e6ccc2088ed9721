#include "base/context.h"

#include <setjmp.h>
#include <stdalign.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "base/bounds.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { RED_ZONE = 16 }; // lets ASan see an overrun inside a block
#else
enum { RED_ZONE = 0 };
#define ASAN_POISON_MEMORY_REGION(at, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(at, size) ((void)0)
#endif

enum { SMALLEST_BLOCK = 64 << 10, LARGEST_BLOCK = 8 << 20, HUGE_PAGE = 2 << 20 };

typedef struct Block {
  struct Block *next;
  size_t used, size;
  alignas(max_align_t) char bytes[];
} Block;

typedef struct Cleanup {
  struct Cleanup *next;
  void (*run)(void *resource);
  void *resource;
} Cleanup;

typedef struct Handler {
  struct Handler *outer;
  jmp_buf resume;
} Handler;

// Page faults would otherwise take half the time of compiling a large graph.
static void prefer_huge_pages(char *bytes, size_t size) {
  size_t skipped = -(uintptr_t)bytes % HUGE_PAGE;
  madvise(bytes + skipped, (size - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

// Most of a small block is never used, and clearing it at once would cost a page fault for every page.
static bool is_cleared_on_use(size_t block_size) { return block_size <= SMALLEST_BLOCK; }

// A large request gets a block of its own behind the current one, whose free space stays in use.
static Block *add_block(Context *cx, size_t bytes) {
  size_t usual = cx->allocated / 4;
  usual = usual < SMALLEST_BLOCK ? SMALLEST_BLOCK : usual > LARGEST_BLOCK ? LARGEST_BLOCK : usual;
  bool is_large = bytes > usual / 4;
  size_t size = is_large ? bytes : usual;
  Block *block = is_cleared_on_use(size) ? malloc(sizeof(Block) + size) : calloc(1, sizeof(Block) + size);
  if (!block) return NULL;
  if (size >= LARGEST_BLOCK) prefer_huge_pages(block->bytes, size);
  ASAN_POISON_MEMORY_REGION(block->bytes, size);
  Block **link = is_large && cx->blocks ? &cx->blocks->next : &cx->blocks;
  block->used = 0;
  block->size = size;
  block->next = *link;
  *link = block;
  cx->allocated += size;
  return block;
}

static void *try_allocate(Context *cx, size_t bytes) {
  size_t padded = (bytes + RED_ZONE + alignof(max_align_t) - 1) & -alignof(max_align_t);
  Block *block = cx->blocks;
  if (!block || block->size - block->used < padded) block = add_block(cx, padded);
  if (!block) return NULL;
  void *memory = block->bytes + block->used;
  block->used += padded;
  ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
  return is_cleared_on_use(block->size) ? memset(memory, 0, bytes) : memory;
}

void *allocate(Context *cx, size_t count, size_t size) {
  size_t bytes;
  bool fits = !__builtin_mul_overflow(count, size, &bytes) && bytes < PTRDIFF_MAX / 2;
  if (cx->limit && (!fits || cx->allocated + bytes > cx->limit))
    fail(cx, *cx->limit_at, "building the graph takes more than the limit of %lld MiB",
         MAX_BUILD_BYTES >> 20);
  void *memory = fits ? try_allocate(cx, bytes) : NULL;
  if (!memory) fail_machine(cx, "out of memory: cannot allocate %.0f bytes", (double)count * (double)size);
  return memory;
}

void *duplicate(Context *cx, const void *items, size_t count, size_t size) {
  void *copy = allocate(cx, count, size);
  return count && size ? memcpy(copy, items, count * size) : copy;
}

void context_defer(Context *cx, void (*cleanup)(void *resource), void *resource) {
  Cleanup *entry = try_allocate(cx, sizeof *entry);
  if (!entry) {
    cleanup(resource);
    fail_machine(cx, "out of memory");
  }
  *entry = (Cleanup){cx->cleanups, cleanup, resource};
  cx->cleanups = entry;
}

void context_release(Context *cx) {
  while (cx->cleanups) {
    Cleanup *entry = cx->cleanups;
    cx->cleanups = entry->next;
    entry->run(entry->resource);
  }
  while (cx->blocks) {
    Block *block = cx->blocks;
    cx->blocks = block->next;
    free(block);
  }
  cx->allocated = 0;
  cx->ledger = NULL;
}

static void release_scratch(void *scratch) { context_release(scratch); }

Context *context_scratch(Context *parent) {
  Context *scratch = NEW(parent, Context);
  scratch->parent = parent;
  context_defer(parent, release_scratch, scratch);
  return scratch;
}

bool attempt(Context *cx, void (*work)(void *argument), void *argument) {
  Handler handler = {.outer = cx->handler};
  cx->handler = &handler;
  if (setjmp(handler.resume)) {
    cx->handler = handler.outer;
    return false;
  }
  work(argument);
  cx->handler = handler.outer;
  return true;
}

typedef struct {
  Context scratch;
  void (*work)(Context *scratch, void *argument);
  void *argument;
} ScratchWork;

static void do_scratch_work(void *argument) {
  ScratchWork *job = argument;
  job->work(&job->scratch, job->argument);
}

void with_scratch(Context *parent, void (*work)(Context *scratch, void *argument), void *argument) {
  ScratchWork job = {{.parent = parent}, work, argument};
  bool is_done = attempt(parent, do_scratch_work, &job);
  context_release(&job.scratch);
  if (!is_done) fail_with(parent, &parent->error);
}

void fail_with(Context *cx, const Error *error) {
  while (cx->parent && !cx->handler) cx = cx->parent;
  if (error != &cx->error) cx->error = *error;
  if (cx->handler) longjmp(cx->handler->resume, 1);
  fprintf(stderr, "mlxrun: error: %s\n", cx->error.message);
  exit((int)cx->error.status);
}

void fail(Context *cx, Loc at, const char *format, ...) {
  Error error = {.status = STATUS_BAD_INPUT, .at = at};
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error.message, sizeof error.message, format, arguments);
  va_end(arguments);
  fail_with(cx, &error);
}

void fail_machine(Context *cx, const char *format, ...) {
  Error error = {.status = STATUS_MACHINE};
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(error.message, sizeof error.message, format, arguments);
  va_end(arguments);
  fail_with(cx, &error);
}
