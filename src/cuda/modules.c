#include "cuda/modules.h"

#include <dlfcn.h>
#include <nvrtc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/pool.h"
#include "base/text.h"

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

typedef struct {
  int major, minor;
} Version;

typedef struct {
  const Cache *cache;
  const char *options[COUNT_OF(fixed_options) + 1];
  int option_count; // that the loaded NVRTC knows
  CacheKey key;     // of all that the kernels share
  VEC(Module *) missing;
} Compilation;

static void release_module(void *resource) {
  Module *module = resource;
  if (module->library) cudart.cudaLibraryUnload(module->library);
  free(module->binary);
  free(module->error);
}

Module *modules_add(Context *cx, Modules *modules, const GpuKernel *kernel, const Step *step) {
  Module *module = map_get_name(&modules->by_source, kernel->source);
  if (!module) {
    module = NEW(cx, Module);
    *module = (Module){.kernel = kernel, .step = step};
    context_defer(cx, release_module, module);
    map_put_name(cx, &modules->by_source, kernel->source, module);
    PUSH(cx, &modules->all, module);
  }
  if (kernel->shared_bytes > module->kernel->shared_bytes) module->kernel = kernel;
  return module;
}

// NVRTC is known by its file, so that a run with a warm cache never loads it.
static CacheKey shared_key(Context *cx, const Compilation *compilation) {
  CacheKey key = {0};
  const char *path = cuda_library_path(cx, &nvrtc_library);
  struct stat file;
  if (path && !stat(path, &file)) {
    int64_t identity[] = {file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec};
    key = cache_key(cache_key_string(key, path), identity, sizeof identity);
  }
  for (size_t i = 0; i < COUNT_OF(compilation->options); i++)
    key = cache_key_string(key, compilation->options[i]);
  for (size_t i = 0; i < COUNT_OF(headers); i++)
    key = cache_key_string(cache_key_string(key, headers[i].name), headers[i].text);
  return key;
}

static CacheKey module_key(const Compilation *compilation, const Module *module) {
  return cache_key_string(compilation->key, module->kernel->source);
}

// NVRTC opens its built-ins by name, which finds them outside the loader's folders only if they are loaded.
static Version load_nvrtc(Context *cx) {
  cuda_library_require(cx, &nvrtc_library, "compiling CUDA kernels");
  const char *path = cuda_library_path(cx, &nvrtc_library), *slash = path ? strrchr(path, '/') : NULL;
  Version v = {0};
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

static nvrtcResult take_binary(nvrtcProgram program, Module *module) {
  nvrtcResult status = nvrtc.nvrtcGetCUBINSize(program, &module->binary_size);
  if (status != NVRTC_SUCCESS) return status;
  char *binary = malloc(module->binary_size);
  status = binary ? nvrtc.nvrtcGetCUBIN(program, binary) : NVRTC_ERROR_OUT_OF_MEMORY;
  if (status == NVRTC_SUCCESS)
    module->binary = binary;
  else
    free(binary);
  return status;
}

static void compile_module(void *argument, int64_t index, int thread) {
  (void)thread;
  const Compilation *compilation = argument;
  Module *module = compilation->missing.items[index];
  const char *names[COUNT_OF(headers)], *texts[COUNT_OF(headers)];
  for (size_t i = 0; i < COUNT_OF(headers); i++) names[i] = headers[i].name, texts[i] = headers[i].text;

  nvrtcProgram program = NULL;
  nvrtcResult status = nvrtc.nvrtcCreateProgram(&program, module->kernel->source, "kernel.cu",
                                                COUNT_OF(headers), texts, names);
  if (status == NVRTC_SUCCESS)
    status = nvrtc.nvrtcCompileProgram(program, compilation->option_count, compilation->options);
  if (status == NVRTC_SUCCESS) status = take_binary(program, module);
  if (status == NVRTC_SUCCESS)
    cache_write(compilation->cache, module_key(compilation, module), module->binary, module->binary_size);
  else
    module->error = failure_text(program, status);
  module->is_option_refused = status == NVRTC_ERROR_INVALID_OPTION;
  if (program) nvrtc.nvrtcDestroyProgram(&program);
}

void modules_compile(Context *cx, Modules *modules, const CudaDevice *device) {
  if (!modules->all.count) return;
  int arch = device->limits.arch;
  Compilation compilation = {.cache = &device->cache};
  compilation.options[0] = format_string(cx, "--gpu-architecture=sm_%d%s", arch, arch == 90 ? "a" : "");
  memcpy(compilation.options + 1, fixed_options, sizeof fixed_options);
  compilation.key = shared_key(cx, &compilation);
  FOR_EACH (each, &modules->all) {
    Module *module = *each;
    module->binary = cache_read(&device->cache, module_key(&compilation, module), &module->binary_size);
    if (!module->binary) PUSH(cx, &compilation.missing, module);
  }
  if (!compilation.missing.count) return;

  Version version = load_nvrtc(cx);
  compilation.option_count =
      (int)COUNT_OF(compilation.options) - (version.major * 100 + version.minor < FIRST_VERSION_WITH_CACHE);
  range_push("compile kernels");
  pool_run((int64_t)compilation.missing.count, compile_module, &compilation);
  range_pop();
  cache_trim(cx, &device->cache);
  FOR_EACH (each, &compilation.missing) {
    const Module *module = *each;
    if (module->binary) continue;
    const char *why = module->error ? module->error : "out of memory";
    if (module->is_option_refused)
      fail_machine(cx, "NVRTC %d.%d (%s) is too old for mlxrun or for sm_%d: %.*s", version.major,
                   version.minor, cuda_library_path(cx, &nvrtc_library), arch, (int)strcspn(why, "\n"), why);
    fail_machine(cx, "NVRTC could not compile the kernel of %.100s for sm_%d: %s",
                 step_label(cx, module->step), arch, why);
  }
}

void modules_load(Context *cx, Modules *modules, const CudaDevice *device) {
  int gpu = device->base.options.index;
  FOR_EACH (each, &modules->all) {
    Module *module = *each;
    const GpuKernel *kernel = module->kernel;
    CUDA(cx, cudaLibraryLoadData, &module->library, module->binary, NULL, NULL, 0, NULL, NULL, 0);
    CUDA(cx, cudaLibraryGetKernel, &module->function, module->library, "mlxrun_kernel");
    // The default limit covers static and dynamic memory together, so any dynamic use may pass it.
    if (kernel->shared_bytes)
      CUDA(cx, cudaKernelSetAttributeForDevice, module->function, cudaFuncAttributeMaxDynamicSharedMemorySize,
           (int)kernel->shared_bytes, gpu);
  }
}
