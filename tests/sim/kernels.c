// Loading and launching kernels. All that are loaded by the time of a launch go through the host compiler
// together, with the headers of the checkout, and the result is kept in the build folder.
#include <dlfcn.h>
#include <glob.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "sim.h"

#pragma GCC diagnostic ignored "-Wunused-parameter" // the signatures are the library's

#define KERNEL_FOLDER SIM_FOLDER "/kernels"
#define DEFAULT_SHARED_BYTES (48 << 10)
#define MAX_ARGUMENTS 64

typedef struct CUlib_st {
  char *source;
  size_t shared_bytes; // the most that a launch may ask for
  void (*run)(void *values);
  const int *parameter_sizes; // up to a zero
  struct CUlib_st *next_pending;
} Kernel;

static Kernel *pending;

cudaError_t cudaLibraryLoadData(cudaLibrary_t *library, const void *code, enum cudaJitOption *jit_options,
                                void **jit_values, unsigned jit_count, enum cudaLibraryOption *options,
                                void **values, unsigned count) {
  Kernel *kernel = sim_zeroed(sizeof *kernel);
  *kernel = (Kernel){strdup(code), DEFAULT_SHARED_BYTES, .next_pending = pending};
  *library = pending = kernel;
  return cudaSuccess;
}

cudaError_t cudaLibraryUnload(cudaLibrary_t kernel) {
  Kernel **link = &pending;
  while (*link && *link != kernel) link = &(*link)->next_pending;
  if (*link) *link = kernel->next_pending;
  free(kernel->source);
  free(kernel);
  return cudaSuccess;
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t *kernel, cudaLibrary_t library, const char *name) {
  REQUIRE(strstr(library->source, name));
  *kernel = (cudaKernel_t)library;
  return cudaSuccess;
}

cudaError_t cudaKernelSetAttributeForDevice(cudaKernel_t kernel, enum cudaFuncAttribute attribute, int value,
                                            int device) {
  REQUIRE(attribute == cudaFuncAttributeMaxDynamicSharedMemorySize && value <= sim_shared_bytes());
  ((Kernel *)kernel)->shared_bytes = (size_t)value;
  return cudaSuccess;
}

static void write_lines(FILE *out, const char *source, bool includes) {
  for (const char *line = source, *end; *line; line = end + (*end != '\0')) {
    end = strchrnul(line, '\n');
    if (includes == !strncmp(line, "#include", strlen("#include")))
      fprintf(out, "%.*s\n", (int)(end - line), line);
  }
}

// It names the version of every header, so that its hash covers all that the result depends on.
static char *combined_source(const char *optimisation) {
  char *text;
  size_t size;
  FILE *out = open_memstream(&text, &size);
  glob_t headers;
  REQUIRE(out && !glob(SOURCE_FOLDER "/{tests/sim/*h,src/cuda/{*,*/*}/*.cuh,src/graph/*_rules.h}", GLOB_BRACE,
                       NULL, &headers));
  for (size_t i = 0; i < headers.gl_pathc; i++) {
    struct stat file;
    REQUIRE(!stat(headers.gl_pathv[i], &file));
    fprintf(out, "// %s %ld.%ld\n", headers.gl_pathv[i], file.st_mtim.tv_sec, file.st_mtim.tv_nsec);
  }
  globfree(&headers);
  fprintf(out, "// %s\n#include \"device.cuh\"\n", optimisation);
  for (const Kernel *kernel = pending; kernel; kernel = kernel->next_pending)
    write_lines(out, kernel->source, true);
  int index = 0;
  for (const Kernel *kernel = pending; kernel; kernel = kernel->next_pending, index++) {
    fprintf(out, "#define mlxrun_kernel kernel_%d\nnamespace space_%d {\n", index, index);
    write_lines(out, kernel->source, false);
    fprintf(out, "EXPORT_KERNEL(%d)\n}\n#undef mlxrun_kernel\n", index);
  }
  fclose(out);
  return text;
}

static void run_compiler(char *optimisation, char *source, char *library) {
  char *arguments[MAX_ARGUMENTS] = {HOST_COMPILER,
                                    "-std=c++17",
                                    optimisation,
                                    "-w",
                                    "-Wno-psabi",
                                    "-pipe",
                                    "-fPIC",
                                    "-shared",
                                    "-fno-exceptions",
                                    "-fno-asynchronous-unwind-tables",
                                    "-fno-strict-aliasing",
                                    "-ffp-contract=off",
                                    "-fwrapv",
                                    "-fsanitize=alignment",
                                    "-fsanitize-undefined-trap-on-error",
                                    source,
                                    (SIM_FOLDER "/simulated.so"),
                                    "-o",
                                    library};
  size_t count = 0;
  while (arguments[count]) count++;
  glob_t folders;
  REQUIRE(!glob(SOURCE_FOLDER "/{tests/sim,src/cuda/{*,*/*}/,src/graph}", GLOB_BRACE, NULL, &folders));
  REQUIRE(count + 2 * folders.gl_pathc < MAX_ARGUMENTS);
  for (size_t i = 0; i < folders.gl_pathc; i++)
    arguments[count++] = "-I", arguments[count++] = folders.gl_pathv[i];
  pid_t child;
  int status;
  if (posix_spawnp(&child, arguments[0], NULL, NULL, arguments, environ) || waitpid(child, &status, 0) < 0 ||
      status)
    sim_abort("%s could not compile %s", arguments[0], source);
  globfree(&folders);
}

static void build_library(const char *text, char *optimisation, const char *path) {
  char source[PATH_MAX], temporary[PATH_MAX];
  snprintf(source, sizeof source, KERNEL_FOLDER "/%d.cpp", getpid());
  snprintf(temporary, sizeof temporary, KERNEL_FOLDER "/%d.tmp", getpid());
  mkdir(KERNEL_FOLDER, 0777);
  FILE *file = fopen(source, "w");
  REQUIRE(file && fputs(text, file) >= 0 && !fclose(file));
  run_compiler(optimisation, source, temporary);
  REQUIRE(!rename(temporary, path) && !unlink(source));
}

static void *exported(void *library, const char *prefix, int index) {
  char name[64];
  snprintf(name, sizeof name, "%s_%d", prefix, index);
  void *symbol = dlsym(library, name);
  REQUIRE(symbol);
  return symbol;
}

static void compile_pending(void) {
  char *optimisation = getenv("MLXRUN_SIM_OPTIMIZE") ? "-O1" : "-O0";
  char *text = combined_source(optimisation), path[PATH_MAX];
  snprintf(path, sizeof path, KERNEL_FOLDER "/%016" PRIx64 ".so", XXH3_64bits(text, strlen(text)));
  if (access(path, R_OK)) build_library(text, optimisation, path);
  free(text);
  void *library = dlopen(path, RTLD_NOW);
  if (!library) sim_abort("%s", dlerror());
  for (int index = 0; pending; pending = pending->next_pending, index++) {
    pending->run = exported(library, "run", index);
    pending->parameter_sizes = *(const int **)exported(library, "parameter_sizes", index);
  }
}

typedef struct {
  const Kernel *kernel;
  cudaLaunchConfig_t config;
  uint64_t values[MAX_PARAMETERS];
} Launch;

static void run_launch(void *state) {
  Launch *launch = state;
  threads_run(launch->config.gridDim, launch->config.blockDim, launch->config.dynamicSmemBytes,
              launch->kernel->run, launch->values);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *config, const void *function, void **arguments) {
  const Kernel *kernel = function;
  if (!kernel->run) compile_pending();
  dim3 grid = config->gridDim, block = config->blockDim;
  REQUIRE(grid.x && grid.y && grid.z && grid.x <= INT32_MAX && grid.y <= UINT16_MAX && grid.z <= UINT16_MAX);
  REQUIRE(block.x * block.y * block.z - 1 < MAX_BLOCK_THREADS && block.z <= 64);
  REQUIRE(config->stream && config->dynamicSmemBytes <= kernel->shared_bytes);
  for (unsigned i = 0; i < config->numAttrs; i++)
    REQUIRE(sim_arch() == 90 && config->attrs[i].id == cudaLaunchAttributeProgrammaticStreamSerialization);
  Launch launch = {kernel, *config, {0}};
  size_t used = 0;
  for (const int *size = kernel->parameter_sizes; *size; used += (size_t)*size++) {
    REQUIRE(used + (size_t)*size <= sizeof launch.values);
    memcpy((char *)launch.values + used, *arguments++, (size_t)*size);
  }
  stream_submit(run_launch, &launch, offsetof(Launch, values) + used);
  return cudaSuccess;
}
