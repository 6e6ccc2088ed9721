#include "cuda/libraries.h"

#include <dlfcn.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/library.h"
#include "base/text.h"

#define ONLY_FOLDERS "MLXRUN_CUDA_LIBRARIES"
#define PYTHON_WHEELS "/lib*/python3*/*-packages/nvidia/*/lib" // with lib64 and dist-packages

// In order of preference: the pattern `below` each folder that the variable lists, or below the root.
static const struct {
  const char *variable, *below;
} usual_folders[] = {
    {"LD_LIBRARY_PATH", ""},
    {"CUDA_HOME", "/lib64"},
    {"CUDA_PATH", "/lib64"},
    {"CONDA_PREFIX", "/lib"},
    {NULL, "usr/local/cuda/lib64"},
    {NULL, "usr/local/cuda-*/lib64"},
    {NULL, "opt/cuda/lib64"},
    {NULL, "usr/lib/*-linux-gnu"},
    {NULL, "usr/lib64"},
    {"PYTHONPATH", "/nvidia/*/lib"},
    {"VIRTUAL_ENV", PYTHON_WHEELS},
    {"PATH", "/.." PYTHON_WHEELS},
    {"PYTHONUSERBASE", PYTHON_WHEELS},
    {"HOME", "/.local" PYTHON_WHEELS},
    {"PYENV_ROOT", "/versions/*" PYTHON_WHEELS},
    {"HOME", "/.pyenv/versions/*" PYTHON_WHEELS},
    {NULL, "usr/local" PYTHON_WHEELS},
    {NULL, "usr" PYTHON_WHEELS},
};

static bool find_in(const char *folders, const char *below, const char *pattern, char path[PATH_MAX]) {
  while (folders && *folders) {
    int length = (int)strcspn(folders, ":");
    glob_t matches;
    if (length && snprintf(path, PATH_MAX, "%.*s%s/%s", length, folders, below, pattern) < PATH_MAX &&
        glob(path, 0, NULL, &matches) == 0) {
      bool is_found = realpath(matches.gl_pathv[0], path);
      globfree(&matches);
      if (is_found) return true;
    }
    folders += length + (folders[length] == ':');
  }
  return false;
}

bool cuda_library_find(const char *pattern, char path[PATH_MAX]) {
  if (getenv(ONLY_FOLDERS)) return find_in(getenv(ONLY_FOLDERS), "", pattern, path);
  for (size_t i = 0; i < COUNT_OF(usual_folders); i++) {
    const char *variable = usual_folders[i].variable;
    if (find_in(variable ? getenv(variable) : "/", usual_folders[i].below, pattern, path)) return true;
  }
  return false;
}

static bool load(CudaLibrary *library) {
  char path[PATH_MAX];
  bool is_found = cuda_library_find(library->file, path);
  if (!is_found && getenv(ONLY_FOLDERS)) {
    snprintf(library->why_not, sizeof library->why_not, "%s is not in $" ONLY_FOLDERS, library->file);
    return false;
  }
  LibrarySymbol symbols[library->name_count];
  for (size_t i = 0; i < library->name_count; i++)
    symbols[i] = (LibrarySymbol){library->names[i], (void **)library->functions + i};
  const char *files[] = {is_found ? path : library->file, NULL}; // the system's loader may know more folders
  return library_load(files, symbols, library->name_count, library->why_not, sizeof library->why_not);
}

bool cuda_library_load(CudaLibrary *library) {
  pthread_mutex_lock(&library->lock);
  if (!library->is_tried) library->is_loaded = load(library);
  library->is_tried = true;
  pthread_mutex_unlock(&library->lock);
  return library->is_loaded;
}

void cuda_library_require(Context *cx, CudaLibrary *library, const char *purpose) {
  if (!cuda_library_load(library))
    fail_machine(cx, "%s needs %s, which did not load: %s", purpose, library->file, library->why_not);
}

static void *load_on_thread(void *library) {
  cuda_library_load(library);
  return NULL;
}

static void join_thread(void *thread) { pthread_join(*(pthread_t *)thread, NULL); }

void cuda_library_prefetch(Context *cx, CudaLibrary *library) {
  if (library->is_prefetched) return;
  library->is_prefetched = true;
  pthread_t *thread = NEW(cx, pthread_t);
  if (pthread_create(thread, NULL, load_on_thread, library) == 0) context_defer(cx, join_thread, thread);
}

const char *cuda_library_path(Context *cx, CudaLibrary *library) {
  char path[PATH_MAX];
  if (cuda_library_find(library->file, path)) return format_string(cx, "%s", path);
  Dl_info loaded;
  return cuda_library_load(library) && dladdr(*(void **)library->functions, &loaded) ? loaded.dli_fname
                                                                                     : NULL;
}
