#include "cuda/modules.h"

#include <stdlib.h>
#include <string.h>

#include "base/pool.h"
#include "base/text.h"

static void release_module(void *resource) {
  Module *module = resource;
  if (module->library) cudart.cudaLibraryUnload(module->library);
  free(module->code.binary);
  free(module->code.error);
}

Module *modules_add(Context *cx, Modules *modules, const GpuKernel *kernel, const Step *step) {
  Module *module = map_get_name(&modules->by_source, kernel->source);
  if (!module) {
    module = NEW(cx, Module);
    *module = (Module){.kernel = kernel, .step = step, .code.source = kernel->source};
    context_defer(cx, release_module, module);
    map_put_name(cx, &modules->by_source, kernel->source, module);
    PUSH(cx, &modules->all, module);
  }
  if (kernel->shared_bytes > module->kernel->shared_bytes) module->kernel = kernel;
  return module;
}

typedef struct {
  NvrtcVersion version;
  const char *arch;
  VEC(Translation *) missing;
} Compilation;

static void compile_if_missing(void *argument, int64_t index, int thread) {
  (void)thread;
  const Compilation *compilation = argument;
  Translation *translation = compilation->missing.items[index];
  if (!translation->binary) compiler_translate(compilation->version, compilation->arch, translation);
}

// What helpers could not compile is tried here, where a failure can be explained.
static void compile_missing(Context *cx, Compilation *compilation, const char *program) {
  size_t count = compilation->missing.count, done = 0;
  if (program && count > 1 && pool_threads() > 1)
    compiler_translate_apart(program, compilation->arch, compilation->missing.items, count);
  FOR_EACH (translation, &compilation->missing) done += (*translation)->binary != NULL;
  if (done == count) return;
  compilation->version = compiler_load(cx);
  pool_run((int64_t)count, compile_if_missing, compilation);
}

static void require_binary(Context *cx, const Module *module, NvrtcVersion version, int arch) {
  if (module->code.binary) return;
  const char *why = module->code.error ? module->code.error : "out of memory";
  if (module->code.is_option_refused)
    fail_machine(cx, "NVRTC %d.%d (%s) is too old for mlxrun or for sm_%d: %.*s", version.major,
                 version.minor, cuda_library_path(cx, &nvrtc_library), arch, (int)strcspn(why, "\n"), why);
  fail_machine(cx, "NVRTC could not compile the kernel of %.100s for sm_%d: %s", step_label(cx, module->step),
               arch, why);
}

void modules_compile(Context *cx, Modules *modules, const CudaDevice *device) {
  if (!modules->all.count) return;
  int arch = device->limits.arch;
  Compilation compilation = {.arch = format_string(cx, "sm_%d%s", arch, arch == 90 ? "a" : "")};
  const CacheKey key = compiler_key(cx, compilation.arch);
  FOR_EACH (module, &modules->all) {
    Translation *code = &(*module)->code;
    code->binary = cache_read(&device->cache, cache_key_string(key, code->source), &code->binary_size);
    if (!code->binary) PUSH(cx, &compilation.missing, code);
  }
  if (!compilation.missing.count) return;

  range_push("compile kernels");
  compile_missing(cx, &compilation, device->base.options.program);
  range_pop();
  FOR_EACH (each, &compilation.missing) {
    const Translation *code = *each;
    if (code->binary)
      cache_write(&device->cache, cache_key_string(key, code->source), code->binary, code->binary_size);
  }
  cache_trim(cx, &device->cache);
  FOR_EACH (module, &modules->all) require_binary(cx, *module, compilation.version, arch);
}

void modules_load(Context *cx, Modules *modules, const CudaDevice *device) {
  int gpu = device->base.options.index;
  FOR_EACH (each, &modules->all) {
    Module *module = *each;
    const GpuKernel *kernel = module->kernel;
    CUDA(cx, cudaLibraryLoadData, &module->library, module->code.binary, NULL, NULL, 0, NULL, NULL, 0);
    CUDA(cx, cudaLibraryGetKernel, &module->function, module->library, "mlxrun_kernel");
    // The default limit covers static and dynamic memory together, so any dynamic use may pass it.
    if (kernel->shared_bytes)
      CUDA(cx, cudaKernelSetAttributeForDevice, module->function, cudaFuncAttributeMaxDynamicSharedMemorySize,
           (int)kernel->shared_bytes, gpu);
  }
}
