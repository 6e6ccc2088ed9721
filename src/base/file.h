// Reading whole files, and the paths that name them.
#pragma once

#include "base/context.h"

typedef struct {
  const uint8_t *bytes;
  size_t size;
} Bytes;

// Maps the file read-only until the context is released; pipes and "-" (standard input) are read instead.
// A failure is reported at `at`. The file must be one that the context allows, and enters its ledger.
Bytes file_read(Context *cx, const char *path, Loc at);
// Up to `size` bytes from the start of a regular file, and how many. It does not count as read.
size_t file_read_start(const char *path, void *bytes, size_t size);
// After a read or a write has failed: whether to try again. Waits if the caller left a pipe non-blocking.
bool descriptor_is_ready(int descriptor, short poll_events);
// So that no file takes the number of a closed standard stream, and with it the messages meant for that.
void reserve_standard_streams(void);
// A copy of a UTF-8 file's text, without its byte-order mark.
const Source *source_from_bytes(Context *cx, const char *path, Bytes bytes);
// Zeroed pages for array data, huge ones where there are enough of them.
void *allocate_pages(Context *cx, size_t size);

// `path` as seen from the folder of the file `beside`.
const char *path_beside(Context *cx, const char *beside, const char *path);
// Where a symbolic link leads, even if nothing is there yet. Any other path stays as it is.
const char *path_followed(Context *cx, const char *path);
// One spelling for all the paths to a file, which need not exist yet: absolute, with links followed.
const char *path_resolved(Context *cx, const char *path);
const char *path_base_name(const char *path);
// The last dot of the base name and what follows it, or the path's end.
const char *path_extension(const char *path);
const char *path_with_extension(Context *cx, const char *path, const char *extension);
bool path_has_extension(const char *path, const char *extension);
bool path_exists(const char *path);
bool path_is_folder(const char *path);
// "-": standard input or output.
bool path_is_standard(const char *path);
// The file as a whole, as the place of an error.
Loc path_loc(Context *cx, const char *path);
