#include "cuda/compiler.h"

#include <dlfcn.h>
#include <nvrtc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "cuda/device.h"

// clang-format off
#define NVRTC_FUNCTIONS(X)                                                                                   \
  X(nvrtcGetErrorString) X(nvrtcCreateProgram) X(nvrtcDestroyProgram) X(nvrtcCompileProgram)                 \
  X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN) X(nvrtcVersion)
// clang-format on

static struct { NVRTC_FUNCTIONS(FUNCTION_POINTER) } nvrtc;
CudaLibrary nvrtc_library = CUDA_LIBRARY("nvrtc", CUDA_MAJOR, nvrtc, NVRTC_FUNCTIONS);

static const SourceFile headers[] = {
#include "device_headers.inc"
};

// FMAs are decided on the graph. Warnings would bury the errors in a log. NVRTC's own cache would start the
// driver, even in a dry run; releases from before it refuse the last option.
static const char *const fixed_options[] = {
    "--std=c++17", "--fmad=false", "--minimal", "--disable-warnings", "--device-as-default-execution-space",
    "--no-cache"};
#define FIRST_VERSION_WITH_CACHE 1209

// NVRTC is known by its file, so that a run with a warm cache never loads it.
CacheKey compiler_key(Context *cx, const char *arch) {
  CacheKey key = cache_key_string((CacheKey){0}, arch);
  const char *path = cuda_library_path(cx, &nvrtc_library);
  struct stat file;
  if (path && !stat(path, &file)) {
    int64_t identity[] = {file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec};
    key = cache_key(cache_key_string(key, path), identity, sizeof identity);
  }
  for (size_t i = 0; i < COUNT_OF(fixed_options); i++) key = cache_key_string(key, fixed_options[i]);
  for (size_t i = 0; i < COUNT_OF(headers); i++)
    key = cache_key_string(cache_key_string(key, headers[i].name), headers[i].text);
  return key;
}

// NVRTC opens its built-ins by name, which finds them outside the loader's folders only if they are loaded.
NvrtcVersion compiler_load(Context *cx) {
  cuda_library_require(cx, &nvrtc_library, "compiling CUDA kernels");
  const char *path = cuda_library_path(cx, &nvrtc_library), *slash = path ? strrchr(path, '/') : NULL;
  NvrtcVersion v = {0};
  if (nvrtc.nvrtcVersion(&v.major, &v.minor) == NVRTC_SUCCESS && slash)
    dlopen(format_string(cx, "%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - path), path, v.major, v.minor),
           RTLD_LAZY);
  return v;
}

static char *failure_text(nvrtcProgram program, nvrtcResult status) {
  size_t size = 0;
  if (program && nvrtc.nvrtcGetProgramLogSize(program, &size) == NVRTC_SUCCESS && size > 1) {
    char *log = malloc(size);
    if (log && nvrtc.nvrtcGetProgramLog(program, log) == NVRTC_SUCCESS) return log;
    free(log);
  }
  return strdup(nvrtc.nvrtcGetErrorString(status));
}

static nvrtcResult take_binary(nvrtcProgram program, Translation *translation) {
  nvrtcResult status = nvrtc.nvrtcGetCUBINSize(program, &translation->binary_size);
  if (status != NVRTC_SUCCESS) return status;
  char *binary = malloc(translation->binary_size);
  status = binary ? nvrtc.nvrtcGetCUBIN(program, binary) : NVRTC_ERROR_OUT_OF_MEMORY;
  if (status == NVRTC_SUCCESS)
    translation->binary = binary;
  else
    free(binary);
  return status;
}

void compiler_translate(NvrtcVersion version, const char *arch, Translation *translation) {
  char arch_option[64];
  snprintf(arch_option, sizeof arch_option, "--gpu-architecture=%s", arch);
  const char *names[COUNT_OF(headers)], *texts[COUNT_OF(headers)],
      *options[COUNT_OF(fixed_options) + 1] = {arch_option};
  for (size_t i = 0; i < COUNT_OF(headers); i++) names[i] = headers[i].name, texts[i] = headers[i].text;
  memcpy(options + 1, fixed_options, sizeof fixed_options);
  int option_count =
      (int)COUNT_OF(options) - (version.major * 100 + version.minor < FIRST_VERSION_WITH_CACHE);

  nvrtcProgram program = NULL;
  nvrtcResult status =
      nvrtc.nvrtcCreateProgram(&program, translation->source, "kernel.cu", COUNT_OF(headers), texts, names);
  if (status == NVRTC_SUCCESS) status = nvrtc.nvrtcCompileProgram(program, option_count, options);
  if (status == NVRTC_SUCCESS) status = take_binary(program, translation);
  if (status != NVRTC_SUCCESS) translation->error = failure_text(program, status);
  translation->is_option_refused = status == NVRTC_ERROR_INVALID_OPTION;
  if (program) nvrtc.nvrtcDestroyProgram(&program);
}
