// The memory and the error of one piece of work. Everything allocated from a context lives until the
// context is released, so an error can unwind any depth of calls without a leak. A context belongs to one
// thread: tasks of the pool neither allocate from it nor fail.
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/source.h"

#define COUNT_OF(array) (sizeof(array) / sizeof(array)[0])
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

// The process's exit statuses.
typedef enum { STATUS_OK, STATUS_MISMATCH, STATUS_BAD_INPUT, STATUS_MACHINE } Status;

typedef struct {
  Status status;
  Loc at;
  char message[1024];
} Error;

typedef struct Context {
  Error error;      // set once `attempt` has returned false
  size_t allocated; // bytes taken from the system
  size_t limit;     // unless 0, allocating past it is bad input, reported at *limit_at
  const Loc *limit_at;
  const struct Access *access; // unless NULL, file_read opens only what this allows
  struct Ledger *ledger;       // the files read
  struct Block *blocks;
  struct Cleanup *cleanups;
  struct Handler *handler;
  struct Context *parent; // of a scratch context
} Context;                // starts as {0}

// Runs the cleanups, last registered first, and frees all memory. `error` stays readable.
void context_release(Context *cx);
// A context for short-lived memory, which may be released and used again any number of times. Its failures
// are the parent's, and it is released with the parent at the latest.
Context *context_scratch(Context *parent);
// Lends `work` such a context, and releases it as soon as the work ends or fails.
void with_scratch(Context *parent, void (*work)(Context *scratch, void *argument), void *argument);
// Ties a resource to the context.
void context_defer(Context *cx, void (*cleanup)(void *resource), void *resource);

// Zeroed memory, aligned for any type. Fails with STATUS_MACHINE instead of returning NULL.
__attribute__((returns_nonnull)) void *allocate(Context *cx, size_t count, size_t size);
__attribute__((returns_nonnull)) void *duplicate(Context *cx, const void *items, size_t count, size_t size);
#define NEW(cx, Type) ((Type *)allocate(cx, 1, sizeof(Type)))
#define NEW_ARRAY(cx, Type, count) ((Type *)allocate(cx, (size_t)(count), sizeof(Type)))
#define COPY_ARRAY(cx, items, count) duplicate(cx, items, (size_t)(count), sizeof *(items))

// Calls `work`, and returns false if it failed. Attempts nest.
bool attempt(Context *cx, void (*work)(void *argument), void *argument);
// Bad options, graph or data (status 2).
PRINTF_LIKE(3, 4) _Noreturn void fail(Context *cx, Loc at, const char *format, ...);
// The device or the machine failed (status 3).
PRINTF_LIKE(2, 3) _Noreturn void fail_machine(Context *cx, const char *format, ...);
_Noreturn void fail_with(Context *cx, const Error *error);
