// The files that the options write, and the rule that none of them loses anything.
#pragma once

#include "cli/job.h"

// Fails now on a file that could not be written later, that two options name, or that holds something else.
void destinations_check(Context *cx, const Options *options);
// Fails if an option would replace a file that the job has read.
void destinations_check_unread(const Job *job);
// The same for one more file.
void destination_check_unread(Context *cx, const char *option, const char *path);
// The first of the files that are written after all graphs which `cx` has read, or NULL.
const char *summary_read_by(Context *cx, const Options *options);
