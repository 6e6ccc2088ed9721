// The record of a run, for programs.
#pragma once

#include "report/json_writer.h"
#include "run/record.h"

// The JSON of --report.
const char *report_json(Context *cx, const Run *run, const Record *record);
// The same for a set of runs. One that ended in an error has no record, only its message.
JsonWriter report_open_set(Context *cx);
void report_add_run(JsonWriter *set, const Run *run, const Record *record, const char *error);
const char *report_close_set(JsonWriter *set);
// A timeline of the phases and of the kernels, in the trace event format that Perfetto opens.
const char *trace_json(Context *cx, const Record *record);
