#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/access.h"
#include "base/bounds.h"
#include "base/ledger.h"
#include "base/quota.h"
#include "base/text.h"

#define HUGE_PAGE_BYTES (2 << 20)
#define FIRST_READ_BYTES (1 << 16)
#define MAX_LINKS 40 // as many as Linux follows

typedef struct {
  void *pages;
  size_t size;
  int descriptor; // while it is being read
} Mapping;

static void close_descriptor(Mapping *mapping) {
  if (mapping->descriptor >= 0) close(mapping->descriptor);
  mapping->descriptor = -1;
}

static void release_mapping(void *resource) {
  Mapping *mapping = resource;
  close_descriptor(mapping);
  if (mapping->pages) munmap(mapping->pages, mapping->size);
}

static Mapping *new_mapping(Context *cx) {
  Mapping *mapping = NEW(cx, Mapping);
  mapping->descriptor = -1;
  context_defer(cx, release_mapping, mapping);
  return mapping;
}

static void resize_anonymous(Context *cx, Mapping *mapping, size_t size) {
  void *pages = mapping->pages ? mremap(mapping->pages, mapping->size, size, MREMAP_MAYMOVE)
                               : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) fail_machine(cx, "out of memory: cannot allocate %zu bytes", size);
  mapping->pages = pages;
  mapping->size = size;
  if (size >= HUGE_PAGE_BYTES) madvise(pages, size, MADV_HUGEPAGE);
}

void *allocate_pages(Context *cx, size_t size) {
  if (size < HUGE_PAGE_BYTES) return allocate(cx, size, 1);
  // The kernel would grant the pages, and kill the process when it fills them.
  int64_t left = size < LEAST_CHECKED_BYTES ? INT64_MAX : quota_free_bytes(THIS_SYSTEM, WITH_SWAP);
  if (size > (uint64_t)left)
    fail_machine(cx, "out of memory: an array needs %zu bytes, but %lld are free", size, (long long)left);
  Mapping *mapping = new_mapping(cx);
  resize_anonymous(cx, mapping, size);
  return mapping->pages;
}

bool descriptor_is_ready(int descriptor, short poll_events) {
  if (errno == EAGAIN && poll(&(struct pollfd){.fd = descriptor, .events = poll_events}, 1, -1) > 0)
    return true;
  return errno == EINTR;
}

// Reading or writing an O_PATH descriptor fails as with a closed one.
void reserve_standard_streams(void) {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
    if (fcntl(stream, F_GETFD) < 0) open("/", O_PATH);
}

static Bytes read_stream(Context *cx, Mapping *mapping, size_t limit, const char *path, Loc at) {
  size_t size = 0;
  resize_anonymous(cx, mapping, FIRST_READ_BYTES);
  while (size <= limit) {
    // Every binary format has a zero early in its header. Only those may be larger than a text graph.
    if (size == FIRST_READ_BYTES && limit > MAX_GRAPH_FILE_BYTES && !memchr(mapping->pages, 0, size))
      limit = MAX_GRAPH_FILE_BYTES;
    if (size == mapping->size) resize_anonymous(cx, mapping, size == limit ? size + 1 : 2 * size);
    ssize_t got = read(mapping->descriptor, (char *)mapping->pages + size, mapping->size - size);
    if (got == 0) return (Bytes){mapping->pages, size};
    if (got > 0) size += (size_t)got;
    if (got < 0 && !descriptor_is_ready(mapping->descriptor, POLLIN))
      fail(cx, at, "cannot read '%s': %s", path, strerror(errno));
  }
  fail(cx, at, "cannot read '%s': it does not end within %zu bytes", path, limit);
}

// Leaves the mapping empty where the file system cannot map.
static Bytes map_file(Context *cx, Mapping *mapping, size_t size, const char *path) {
  void *pages = mmap(NULL, size, PROT_READ, MAP_PRIVATE, mapping->descriptor, 0);
  if (pages == MAP_FAILED && errno == ENOMEM) fail_machine(cx, "out of memory: cannot map '%s'", path);
  if (pages == MAP_FAILED) return (Bytes){0};
  mapping->pages = pages;
  mapping->size = size;
  return (Bytes){pages, size};
}

Bytes file_read(Context *cx, const char *path, Loc at) {
  for (const Context *owner = cx; owner; owner = owner->parent)
    if (owner->access) access_check(cx, owner->access, path, at);
  Mapping *mapping = new_mapping(cx);
  mapping->descriptor = path_is_standard(path) ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
  struct stat status;
  if (mapping->descriptor < 0 || fstat(mapping->descriptor, &status))
    fail(cx, at, "cannot open '%s': %s", path, strerror(errno));

  Bytes bytes = {0};
  if (S_ISREG(status.st_mode) && status.st_size > 0 && lseek(mapping->descriptor, 0, SEEK_CUR) == 0)
    bytes = map_file(cx, mapping, (size_t)status.st_size, path);
  // Text is copied as it is decoded, so a graph may be edited while it runs.
  ledger_add(cx, path, &status, bytes.bytes && memchr(bytes.bytes, 0, bytes.size));
  // A pipe may carry a checkpoint of any size, but a device that long has no end.
  if (!bytes.bytes)
    bytes = read_stream(cx, mapping, S_ISCHR(status.st_mode) ? MAX_TENSOR_HEADER_BYTES : SIZE_MAX, path, at);
  close_descriptor(mapping);
  return bytes;
}

size_t file_read_start(const char *path, void *bytes, size_t size) {
  struct stat status;
  int descriptor = stat(path, &status) || !S_ISREG(status.st_mode) ? -1 : open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return 0;
  ssize_t got = read(descriptor, bytes, size);
  close(descriptor);
  return got > 0 ? (size_t)got : 0;
}

const Source *source_from_bytes(Context *cx, const char *path, Bytes bytes) {
  size_t mark = bytes.size >= 3 && !memcmp(bytes.bytes, "\xef\xbb\xbf", 3) ? 3 : 0;
  Source *source = NEW(cx, Source);
  *source =
      (Source){path, copy_string(cx, (const char *)bytes.bytes + mark, bytes.size - mark), bytes.size - mark};
  return source;
}

const char *path_base_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

const char *path_beside(Context *cx, const char *beside, const char *path) {
  int folder_length = (int)(path_base_name(beside) - beside);
  if (path[0] == '/') return path;
  if (!folder_length) return path_is_standard(path) ? "./-" : path;
  return format_string(cx, "%.*s%s", folder_length, beside, path);
}

const char *path_followed(Context *cx, const char *path) {
  char target[PATH_MAX];
  ssize_t length;
  for (int links = 0; links < MAX_LINKS && (length = readlink(path, target, sizeof target)) > 0; links++)
    path = path_beside(cx, path, copy_string(cx, target, (size_t)length));
  return path;
}

const char *path_resolved(Context *cx, const char *path) {
  char folder[PATH_MAX];
  path = path_followed(cx, path);
  if (!realpath(path_beside(cx, path, "."), folder)) return path;
  return format_string(cx, "%s/%s", folder, path_base_name(path));
}

const char *path_extension(const char *path) {
  const char *dot = strrchr(path_base_name(path), '.');
  return dot ? dot : path + strlen(path);
}

const char *path_with_extension(Context *cx, const char *path, const char *extension) {
  return format_string(cx, "%.*s%s", (int)(path_extension(path) - path), path, extension);
}

bool path_has_extension(const char *path, const char *extension) {
  return !strcasecmp(path_extension(path), extension);
}

bool path_exists(const char *path) { return !access(path, F_OK); }

bool path_is_folder(const char *path) {
  struct stat status;
  return !stat(path, &status) && S_ISDIR(status.st_mode);
}

bool path_is_standard(const char *path) { return !strcmp(path, "-"); }

Loc path_loc(Context *cx, const char *path) {
  Source *source = NEW(cx, Source);
  source->path = path_is_standard(path) ? "<stdin>" : path;
  return (Loc){.source = source};
}
