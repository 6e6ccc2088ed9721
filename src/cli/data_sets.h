// ONNX's test layout: beside a model, folders test_data_set_N that hold input_K.pb and output_K.pb.
#pragma once

#include "cli/job.h"

// The folder of that number beside the model at `path`, or NULL.
const char *data_set_folder(Context *cx, const char *path, size_t number);
// Each run once for every data set of its graph, unless the options are meant for a single run.
Runs runs_with_data_sets(Context *cx, const Options *o, Runs runs);
// Adds the folder's inputs, or its expected outputs, to the list.
void data_set_read(const Job *job, const char *folder, bool of_outputs, GivenList *list);
