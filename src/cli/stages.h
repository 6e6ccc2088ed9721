// The later stages of a job. Each does what the options ask of it, which may be nothing.
#pragma once

#include "cli/job.h"

// describe.c: what is written about the graph.
// True if the job's file, whose bytes these are unless it is a folder, held arrays.
bool describe_arrays(Job *job, Bytes bytes);
// True if only --inspect is asked for, of a model whose sizes nothing decides.
bool describe_open_model(Job *job);
void describe_graph(Job *job);
void describe_plan(Job *job);
void describe_run(Job *job);

// evaluate.c: running it, and giving out the results.
void check_output_names(const Job *job);
void load_stage(Job *job);
void evaluate_stage(Job *job);
void write_output_files(Job *job);
void save_inputs(Job *job);

// stream.c: all of that, for each request.
void stream_stage(Job *job);

// assess.c: judging the results, and the speed. The results are not valid afterwards.
void check_timing_is_meant(const Job *job);
void check_stage(Job *job);
void measure_stage(Job *job);
