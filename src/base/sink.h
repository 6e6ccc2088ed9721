// Writing a file whole or not at all. Until it is committed, an earlier file of that name stays as it was.
#pragma once

#include "base/context.h"

typedef struct Sink Sink;

// "-" is standard output. That, a pipe, a device or a file with no name is written directly.
Sink *sink_open(Context *cx, const char *path);
void sink_write(Sink *sink, const void *bytes, size_t size);
void sink_write_string(Sink *sink, const char *string);
uint64_t sink_position(const Sink *sink);
// Waits until what was written would outlast a crash of the machine.
void sink_sync(Sink *sink);
void sink_commit(Sink *sink);

// All three steps at once.
void file_write(Context *cx, const char *path, const void *bytes, size_t size);
void file_write_string(Context *cx, const char *path, const char *string);
// False where writing is direct, and so cannot be done twice.
bool path_is_replaceable(const char *path);
// Fails now if the path could not be written later.
void file_check_writable(Context *cx, const char *path);
// Makes the folder and its parents.
void folder_make(Context *cx, const char *path);
