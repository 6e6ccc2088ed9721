// From a kernel's source to its binary, with NVRTC.
#pragma once

#include "cuda/cache.h"
#include "cuda/libraries.h"

extern CudaLibrary nvrtc_library;

typedef struct {
  int major, minor;
} NvrtcVersion;

// Whoever has it frees the binary and the error.
typedef struct {
  const char *source;
  void *binary; // NULL until it is compiled
  size_t binary_size;
  char *error;
  bool is_option_refused;
} Translation;

// `arch` is NVRTC's name for it, such as "sm_90a". Loads nothing.
CacheKey compiler_key(Context *cx, const char *arch);
NvrtcVersion compiler_load(Context *cx);
// From any thread, once the compiler is loaded.
void compiler_translate(NvrtcVersion version, const char *arch, Translation *translation);

// compiler_processes.c
// The same in helper processes, which `program` starts with COMPILER_WORD. Those that fail are left
// untouched.
void compiler_translate_apart(const char *program, const char *arch, Translation *const *translations,
                              size_t count);
// What such a helper does.
void compiler_serve(Context *cx, const char *arch);
