// Compiles nothing: a kernel's binary is its source, which kernels.c hands to the host compiler.
#include <nvrtc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sim.h"

#pragma GCC diagnostic ignored "-Wunused-parameter" // the signatures are the library's

// $MLXRUN_SIM_NVRTC=1208 plays release 12.8.
static int version(void) {
  const char *setting = getenv("MLXRUN_SIM_NVRTC");
  return setting ? (int)strtol(setting, NULL, 10) : 1300;
}

static bool is_helper(void) {
  struct stat input;
  return !fstat(STDIN_FILENO, &input) && S_ISSOCK(input.st_mode);
}

nvrtcResult nvrtcVersion(int *major, int *minor) {
  *major = version() / 100;
  *minor = version() % 100;
  return NVRTC_SUCCESS;
}

const char *nvrtcGetErrorString(nvrtcResult result) {
  return result == NVRTC_ERROR_INVALID_OPTION ? "invalid option" : "out of memory";
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *name, int header_count,
                               const char *const *headers, const char *const *header_names) {
  *program = (nvrtcProgram)strdup(source);
  return *program ? NVRTC_SUCCESS : NVRTC_ERROR_OUT_OF_MEMORY;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
  free(*program);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int count, const char *const *options) {
  const char *failing = getenv("MLXRUN_SIM_NVRTC_FAILS_IN");
  if (failing && !strcmp(failing, is_helper() ? "helpers" : "main")) _exit(EXIT_FAILURE);
  for (int i = 0; i < count; i++)
    if ((!strcmp(options[i], "--minimal") && version() < 1204) ||
        (!strcmp(options[i], "--no-cache") && version() < 1209))
      return NVRTC_ERROR_INVALID_OPTION;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *size) {
  *size = 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *log) {
  *log = '\0';
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *size) {
  *size = strlen((const char *)program) + 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *binary) {
  memcpy(binary, program, strlen((const char *)program) + 1);
  return NVRTC_SUCCESS;
}
