// Where NVIDIA's libraries are looked for.
#include "support/test.h"

#if HAVE_CUDA
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cuda/libraries.h"

static int remove_entry(const char *path, __attribute__((unused)) const struct stat *status,
                        __attribute__((unused)) int kind, __attribute__((unused)) struct FTW *place) {
  return remove(path);
}

static void remove_tree(void *root) { nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS); }

static void make_with_folders(char *path) {
  for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = '\0';
    mkdir(path, 0700);
  }
  assert_int_equal(mknod(path, S_IFREG | 0600, 0), 0);
}

TEST(wheels_are_found_wherever_pip_puts_them) {
  static const char *const places[] = {
      "venv/lib64/python3.12/site-packages", "prefix/lib/python3/dist-packages", "target",
      "home/.local/lib/python3.11/site-packages", "home/.pyenv/versions/3.12.1/lib/python3.12/site-packages"};
  char *root = mkdtemp(format_string(cx, "%s/wheels-XXXXXX", P_tmpdir)), found[PATH_MAX];
  assert_non_null(root);
  context_defer(cx, remove_tree, root);
  make_with_folders(format_string(cx, "%s/prefix/bin/python3", root));
  unsetenv("MLXRUN_CUDA_LIBRARIES");
  setenv("VIRTUAL_ENV", format_string(cx, "%s/venv", root), true);
  setenv("PATH", format_string(cx, "%s/prefix/bin", root), true);
  setenv("PYTHONPATH", format_string(cx, "%s/target", root), true);
  setenv("HOME", format_string(cx, "%s/home", root), true);
  for (size_t i = 0; i < COUNT_OF(places); i++) {
    const char *name = format_string(cx, "libexample.so.%zu", i);
    assert_false(cuda_library_find(name, found));
    make_with_folders(format_string(cx, "%s/%s/nvidia/cu13/lib/%s", root, places[i], name));
    assert_true(cuda_library_find(name, found));
    assert_non_null(strstr(found, places[i]));
  }
}
#endif
