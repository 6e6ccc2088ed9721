#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/sink.h"
#include "support/test.h"

// Like NFS, which has no unnamed files.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
int __wrap_open(const char *path, int flags, mode_t mode) {
  if ((flags & O_TMPFILE) != O_TMPFILE) return openat(AT_FDCWD, path, flags, mode);
  errno = EOPNOTSUPP;
  return -1;
}

static const char *planted(Context *cx, const char *folder, const char *name, bool is_old) {
  const char *path = format_string(cx, "%s/%s", folder, name);
  assert_false(close(creat(path, 0600)) ||
               utimensat(AT_FDCWD, path, is_old ? (struct timespec[2]){0} : NULL, 0));
  return path;
}

TEST(a_named_temporary_file_is_committed_and_those_of_killed_runs_go_once_old) {
  char folder[] = "/tmp/mlxrun-test-XXXXXX";
  assert_non_null(mkdtemp(folder));
  const char *stale = planted(cx, folder, ".mlxrun-1-0", true),
             *live = planted(cx, folder, ".mlxrun-2-0", false);
  const char *other = planted(cx, folder, ".mlxrun-3-0.notes", true),
             *result = planted(cx, folder, "result", true);
  file_write_string(cx, result, "whole");
  assert_int_equal(file_read(cx, result, NOWHERE).size, 5);
  assert_false(path_exists(stale));
  assert_false(unlink(live) || unlink(other) || unlink(result) || rmdir(folder));
}
