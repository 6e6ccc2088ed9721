// Arrays that the command line gives, as FILE, NAME=FILE or NAME=LITERAL.
#pragma once

#include "read/read.h"

typedef struct {
  const char *name;      // NULL for a bare file
  const char *path;      // NULL for a literal
  const char *literal;   // as typed
  const Json *json;      // of a literal, or of a file that is a JSON list
  TensorFile file;       // with a name: the one tensor, under that name
  bool has_other_arrays; // than that one
  bool is_table;         // CSV or TSV
  bool is_fleeting;      // it holds for one request of a stream
} Given;

typedef VEC(Given) GivenList;

// Cuts a word at its first '='. Gives the rest, or the whole word and no name.
const char *split_name(Context *cx, const char *word, const char **name);

// The same for [NAME=]FILE to be written, where an '=' may also be part of a folder's name.
const char *split_destination(Context *cx, const char *word, const char **name);

// Opens the file, if the word names one.
Given given_read(Context *cx, const char *word);
// Tells a reader what is given.
void given_offer(Context *cx, const GivenList *list, ReadOptions *options);
