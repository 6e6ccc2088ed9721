#include "base/sink.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define TEMPORARY_PREFIX ".mlxrun-"
#define STALE_SECONDS 3600 // since a temporary file was last written to

struct Sink {
  Context *cx;
  const char *path;      // as the user wrote it
  const char *target;    // with links resolved; NULL where the writing is direct
  const char *temporary; // the name of the unfinished file, once it has one
  int descriptor;
  uint64_t position;
};

_Noreturn static void fail_to_write(Context *cx, const char *path) {
  int cause = errno;
  const char *name = path_is_standard(path) ? "standard output" : format_string(cx, "'%s'", path);
  bool is_bad_path = cause == ENOENT || cause == ENOTDIR || cause == EISDIR || cause == EACCES ||
                     cause == ENAMETOOLONG || cause == ELOOP;
  if (is_bad_path) fail(cx, NOWHERE, "cannot write %s: %s", name, strerror(cause));
  fail_machine(cx, "cannot write %s: %s", name, strerror(cause));
}

static void abandon(void *resource) {
  Sink *sink = resource;
  if (sink->descriptor >= 0) close(sink->descriptor);
  if (sink->temporary) unlink(sink->temporary);
}

static const char *own_link(Context *cx, int descriptor) {
  return format_string(cx, "/proc/self/fd/%d", descriptor);
}

// Gives the open temporary file a name of its own beside the target, or creates it under one.
static void name_temporary(Sink *sink) {
  for (int attempt = 0; !sink->temporary; attempt++) {
    const char *name = path_beside(sink->cx, sink->target,
                                   format_string(sink->cx, TEMPORARY_PREFIX "%d-%d", getpid(), attempt));
    int result =
        sink->descriptor >= 0
            ? linkat(AT_FDCWD, own_link(sink->cx, sink->descriptor), AT_FDCWD, name, AT_SYMLINK_FOLLOW)
            : (sink->descriptor = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
    if (result >= 0) sink->temporary = name;
    if (result < 0 && errno != EEXIST) fail_to_write(sink->cx, sink->path);
  }
}

static bool is_same_file(const struct stat *a, const struct stat *b) {
  return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool is_stale_temporary(int folder, const char *name) {
  int length = 0;
  struct stat status;
  sscanf(name, TEMPORARY_PREFIX "%*[0-9]-%*[0-9]%n", &length);
  return length && !name[length] && !fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) &&
         status.st_uid == geteuid() && time(NULL) - status.st_mtime > STALE_SECONDS;
}

// Those of killed runs. Only their age tells, as the writer may be on another machine.
static void remove_stale_temporaries(const char *path) {
  static _Thread_local struct stat last; // so that many files in one folder cost one listing
  struct stat status;
  if (stat(path, &status) || is_same_file(&status, &last)) return;
  last = status;
  DIR *folder = opendir(path);
  if (!folder) return;
  for (const struct dirent *entry; (entry = readdir(folder));)
    if (is_stale_temporary(dirfd(folder), entry->d_name)) unlinkat(dirfd(folder), entry->d_name, 0);
  closedir(folder);
}

// Where the system allows, a temporary file has no name until it is committed, so that a kill seldom leaves
// it behind.
static void open_temporary(Sink *sink) {
  sink->target = path_followed(sink->cx, sink->path);
  const char *folder = path_beside(sink->cx, sink->target, ".");
  remove_stale_temporaries(folder);
  if (path_exists("/proc/self/fd")) sink->descriptor = open(folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
  if (sink->descriptor < 0) name_temporary(sink);
}

// The standard stream that is this very file, as with /dev/stdout, or -1.
static int standard_stream_of(const struct stat *file) {
  for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++) {
    struct stat status;
    if (!fstat(stream, &status) && is_same_file(&status, file)) return stream;
  }
  return -1;
}

// False if nothing is there yet. Fails where the system would not follow the path, as with a loop of links or
// another user's link in a shared folder.
static bool find_earlier(Context *cx, const char *path, struct stat *earlier) {
  bool exists = !stat(path, earlier);
  if (!exists && errno != ENOENT) fail_to_write(cx, path);
  return exists;
}

// A pipe, a device, or a file that has no name but /dev/fd/N.
static bool is_irreplaceable(const struct stat *file) { return !S_ISREG(file->st_mode) || !file->st_nlink; }

Sink *sink_open(Context *cx, const char *path) {
  Sink *sink = NEW(cx, Sink);
  *sink = (Sink){.cx = cx, .path = path, .descriptor = -1};
  context_defer(cx, abandon, sink);

  struct stat earlier;
  bool exists = !path_is_standard(path) && find_earlier(cx, path, &earlier);
  int stream = exists ? standard_stream_of(&earlier) : path_is_standard(path) ? STDOUT_FILENO : -1;
  if (stream >= 0) {
    sink->descriptor = dup(stream);
  } else if (exists && is_irreplaceable(&earlier)) {
    sink->descriptor = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
  } else {
    open_temporary(sink);
    if (exists) fchmod(sink->descriptor, earlier.st_mode & 0777);
  }
  if (sink->descriptor < 0) fail_to_write(cx, path);
  return sink;
}

void sink_write(Sink *sink, const void *bytes, size_t size) {
  for (size_t done = 0; done < size;) {
    ssize_t written = write(sink->descriptor, (const char *)bytes + done, size - done);
    if (written < 0 && !descriptor_is_ready(sink->descriptor, POLLOUT)) fail_to_write(sink->cx, sink->path);
    if (written > 0) done += (size_t)written;
  }
  sink->position += size;
}

void sink_write_string(Sink *sink, const char *string) { sink_write(sink, string, strlen(string)); }

uint64_t sink_position(const Sink *sink) { return sink->position; }

void sink_sync(Sink *sink) {
  if (fsync(sink->descriptor) && errno != EINVAL) fail_to_write(sink->cx, sink->path);
}

void sink_commit(Sink *sink) {
  if (sink->target) name_temporary(sink);
  int closed = close(sink->descriptor);
  sink->descriptor = -1;
  if (closed || (sink->target && rename(sink->temporary, sink->target))) fail_to_write(sink->cx, sink->path);
  sink->temporary = NULL;
}

void file_write(Context *cx, const char *path, const void *bytes, size_t size) {
  Sink *sink = sink_open(cx, path);
  sink_write(sink, bytes, size);
  sink_commit(sink);
}

void file_write_string(Context *cx, const char *path, const char *string) {
  file_write(cx, path, string, strlen(string));
}

bool path_is_replaceable(const char *path) {
  struct stat file;
  return !path_is_standard(path) &&
         (stat(path, &file) || (!is_irreplaceable(&file) && standard_stream_of(&file) < 0));
}

void file_check_writable(Context *cx, const char *path) {
  if (path_is_standard(path)) return;
  if (path_is_folder(path)) fail(cx, NOWHERE, "cannot write '%s': it is a folder", path);
  struct stat earlier;
  const char *changed =
      find_earlier(cx, path, &earlier) ? path : path_beside(cx, path_followed(cx, path), ".");
  if (access(changed, W_OK)) fail_to_write(cx, path);
}

void folder_make(Context *cx, const char *path) {
  for (size_t end = 1; end <= strlen(path); end++) {
    if (path[end] && path[end] != '/') continue;
    if (mkdir(copy_string(cx, path, end), 0777) && errno != EEXIST) fail_to_write(cx, path);
  }
  if (!path_is_folder(path)) fail(cx, NOWHERE, "'%s' is not a folder", path);
}
