// Dicts: a hash table over the bytes of each key, and a list for the order.
#include <math.h>

#include "read/builtins/builtin.h"

#define LOOKUP_STEPS 4
#define FIRST_HASH ((__int128)1 << 62) // values other than integers are numbered from here

Dict *dict_new(Interpreter *in) {
  Dict *dict = NEW(in->cx, Dict);
  dict->base = object_header(&DICT_TYPE);
  return dict;
}

// Equal numbers are one key, whatever their types.
static Value canonical(Value key) {
  if (key.kind == VALUE_COMPLEX && key.pair.im == 0) key = float_value(key.pair.re);
  if (key.kind == VALUE_FLOAT && key.real == floor(key.real) && fabs(key.real) < 0x1p127)
    return int_value((__int128)key.real);
  return key.kind == VALUE_BOOL ? int_value(key.integer) : key;
}

// Its own __hash__ speaks for an instance, then the value that it extends, and otherwise its identity.
static Value stand_in(Interpreter *in, Value key, bool *is_inexact) {
  if (!object_of(key, INSTANCE_TYPE)) return key;
  const Value *method = special_method(in, key, "__hash__");
  if (method ? method->kind == VALUE_NONE : special_method(in, key, "__eq__") != NULL)
    raise_error(in, "TypeError", "%s cannot be the key of a dict", value_type_text(in->cx, key));
  if (!method) return unwrapped(key);
  *is_inexact = true;
  __int128 hash = integer_from(in, call_value(in, *method, POSITIONAL(key)), "the result of __hash__");
  size_t number = (size_t)(hash - FIRST_HASH);
  return hash >= FIRST_HASH && hash < FIRST_HASH + in->hashed.count ? in->hashed.items[number]
                                                                    : int_value(hash);
}

// Appends to the interpreter's scratch text.
static void encode_key(Interpreter *in, Value key, bool *is_inexact) {
  Text *bytes = &in->key;
  descend(in);
  key = canonical(stand_in(in, key, is_inexact));
  text_append_bytes(bytes, &(char){(char)key.kind}, 1);
  if (key.kind == VALUE_STRING) {
    text_append_bytes(bytes, key.string, string_size(in, key.string) + 1);
  } else if (value_is_number(key)) {
    text_append_bytes(bytes, &key.integer, key.kind == VALUE_FLOAT ? sizeof key.real : sizeof key.integer);
  } else if (key.kind == VALUE_DTYPE) {
    text_append_bytes(bytes, &key.dtype, sizeof key.dtype);
  } else if (key.kind == VALUE_OBJECT && !object_of(key, DICT_TYPE) && !object_of(key, RANGE_TYPE)) {
    text_append_bytes(bytes, &key.object, sizeof key.object);
  } else if (key.kind == VALUE_TUPLE) {
    text_append_bytes(bytes, &key.list->count, sizeof key.list->count);
    FOR_EACH (item, key.list) encode_key(in, *item, is_inexact);
  } else if (key.kind != VALUE_NONE && key.kind != VALUE_ELLIPSIS) {
    raise_error(in, "TypeError", "%s cannot be the key of a dict", value_type_text(in->cx, key));
  }
  ascend(in);
}

typedef struct {
  const char *bytes; // good until the next key is encoded
  size_t size;
  bool is_inexact; // it holds the result of a __hash__, which unequal keys may share
} Encoded;

// A __hash__ may itself use a dict, so the scratch text is a stack.
static Encoded encoded(Interpreter *in, Value key) {
  bool is_inexact = false;
  spend(in, LOOKUP_STEPS);
  key = stand_in(in, key, &is_inexact);
  if (key.kind == VALUE_STRING) return (Encoded){key.string, string_size(in, key.string), is_inexact};
  size_t start = in->key.length;
  text_append_bytes(&in->key, "", 1); // no string holds a NUL, so a string can be its own encoding
  encode_key(in, key, &is_inexact);
  Encoded result = {in->key.bytes + start, in->key.length - start, is_inexact};
  in->key.length = start;
  return result;
}

__int128 value_hash(Interpreter *in, Value key) {
  key = canonical(key);
  if (key.kind == VALUE_INT) return key.integer;
  Encoded code = encoded(in, key);
  size_t **number = (size_t **)map_slot(in->cx, &in->hashes, code.bytes, code.size);
  if (!*number) {
    *number = COPY_ARRAY(in->cx, &in->hashed.count, 1);
    PUSH(in->cx, &in->hashed, key);
  }
  return FIRST_HASH + **number;
}

static DictEntry *find_entry(Interpreter *in, const Dict *dict, Value key) {
  Encoded code = encoded(in, key);
  for (DictEntry *entry = map_get(&dict->by_key, code.bytes, code.size); entry; entry = entry->rival) {
    spend(in, 1);
    if (entry->is_removed) continue;
    if (!(code.is_inexact || entry->is_inexact) || values_equal(in, entry->key, key)) return entry;
  }
  return NULL;
}

Value *dict_find(Interpreter *in, Dict *dict, Value key) {
  DictEntry *entry = find_entry(in, dict, key);
  return entry ? &entry->value : NULL;
}

Value *dict_find_name(Interpreter *in, Dict *dict, const char *name) {
  return dict && dict->count ? dict_find(in, dict, string_value(name)) : NULL;
}

void dict_offer_keys(Interpreter *in, const Dict *dict, Suggestion *nearest) {
  size_t position = 0;
  for (const DictEntry *entry; dict && (entry = dict_next(in, dict, &position));)
    if (entry->key.kind == VALUE_STRING) suggestion_offer(nearest, entry->key.string);
}

Value dict_get(Interpreter *in, Dict *dict, Value key) {
  const Value *value = dict_find(in, dict, key);
  if (value) return *value;
  Suggestion nearest = {.wrong = key.kind == VALUE_STRING ? key.string : ""};
  if (key.kind == VALUE_STRING && !in->catchers) dict_offer_keys(in, dict, &nearest);
  raise_error(in, "KeyError", "the dict has no key %s%s", value_repr(in, key),
              suggestion_text(in->cx, &nearest));
}

void dict_put(Interpreter *in, Dict *dict, Value key, Value value) {
  DictEntry *entry = find_entry(in, dict, key);
  if (!entry) {
    entry = NEW(in->cx, DictEntry);
    Encoded code = encoded(in, key);
    DictEntry **slot = (DictEntry **)map_slot(in->cx, &dict->by_key, code.bytes, code.size);
    *entry = (DictEntry){key, .is_inexact = code.is_inexact,
                         .rival = *slot && (*slot)->is_removed ? (*slot)->rival : *slot};
    *slot = entry;
    PUSH(in->cx, &dict->entries, entry);
    dict->count++;
  }
  entry->value = value;
}

void dict_remove(Interpreter *in, Dict *dict, Value key) {
  DictEntry *entry = find_entry(in, dict, key);
  if (!entry) return;
  entry->is_removed = true;
  dict->count--;
}

DictEntry *dict_next(Interpreter *in, const Dict *dict, size_t *position) {
  while (*position < dict->entries.count) {
    spend(in, 1);
    DictEntry *entry = dict->entries.items[(*position)++];
    if (!entry->is_removed) return entry;
  }
  return NULL;
}

void dict_update(Interpreter *in, Dict *dict, Value source) {
  const Dict *other = dict_of(source);
  if (other) {
    size_t position = 0;
    for (const DictEntry *entry; (entry = dict_next(in, other, &position));)
      dict_put(in, dict, entry->key, entry->value);
    return;
  }
  Value item;
  for (Iterator items = iterate(in, source); iterator_next(in, &items, &item);) {
    item = unwrapped(item);
    if (!value_is_sequence(item) || item.list->count != 2)
      fail_type(in, item, "an item of a dict", "a pair of key and value");
    dict_put(in, dict, item.list->items[0], item.list->items[1]);
  }
}

Dict *dict_of(Value v) { return object_of(unwrapped(v), DICT_TYPE); }

static int64_t dict_length(Interpreter *in, Value self) {
  (void)in;
  return (int64_t)((Dict *)self.object)->count;
}

static Value dict_item(Interpreter *in, Value self, Value key) {
  return dict_get(in, (Dict *)self.object, key);
}

static void set_dict_item(Interpreter *in, Value self, Value key, const Value *value) {
  if (value) {
    dict_put(in, (Dict *)self.object, key, *value);
    return;
  }
  dict_item(in, self, key);
  dict_remove(in, (Dict *)self.object, key);
}

static bool next_key(Interpreter *in, Iterator *iterator, Value *key) {
  const Dict *dict = (Dict *)iterator->source.object;
  if (dict->entries.count != iterator->length)
    fail_here(in, "the dict has changed size during the loop over it");
  const DictEntry *entry = dict_next(in, dict, &iterator->position);
  if (entry) *key = entry->key;
  return entry;
}

static Iterator iterate_dict(Interpreter *in, Value self) {
  (void)in;
  return (Iterator){next_key, self, .length = ((Dict *)self.object)->entries.count};
}

static bool dict_contains(Interpreter *in, Value self, Value key) {
  return dict_find(in, (Dict *)self.object, key);
}

static bool dicts_equal(Interpreter *in, Value self, Value other_dict) {
  Dict *a = (Dict *)self.object, *b = (Dict *)other_dict.object;
  size_t position = 0;
  for (const DictEntry *entry; (entry = dict_next(in, a, &position));) {
    const Value *other = dict_find(in, b, entry->key);
    if (!other || !values_equal(in, entry->value, *other)) return false;
  }
  return a->count == b->count;
}

static void append_dict(Interpreter *in, Text *text, Value self) {
  const Dict *dict = (Dict *)self.object;
  size_t position = 0;
  const char *separator = "";
  text_append(text, "{");
  for (const DictEntry *entry; (entry = dict_next(in, dict, &position)); separator = ", ") {
    text_append(text, separator);
    append_repr(in, text, entry->key);
    text_append(text, ": ");
    append_repr(in, text, entry->value);
  }
  text_append(text, "}");
}

const Type DICT_TYPE = {
    "dict",
    "dict",
    {dict_methods},
    .length = dict_length,
    .item = dict_item,
    .set_item = set_dict_item,
    .iterate = iterate_dict,
    .contains = dict_contains,
    .equals = dicts_equal,
    .append_repr = append_dict,
};
