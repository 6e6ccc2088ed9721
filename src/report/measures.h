// Sizes and times for people, on standard error.
#pragma once

#include "run/record.h"

void print_loop_summary(const Record *record);
void print_bench(Context *cx, const Record *record);
// profile.c: a row for each kernel and its repeats, then one for each kind of work.
void print_profile(Context *cx, const Record *record);
