// The methods of lists, tuples and dicts.
#include "base/numbers.h"
#include "read/builtins/builtin.h"

static size_t position_of(Call *call) {
  const ValueList *list = call->self.list;
  for (size_t i = 0; i < list->count; i++)
    if (values_equal(call->in, list->items[i], call->args[0])) return i;
  raise_error(call->in, "ValueError", "%s is not in the %s", value_repr(call->in, call->args[0]),
              value_type_text(call->in->cx, call->self));
}

static Value sequence_index(Call *call) { return int_value(position_of(call)); }

static Value sequence_count(Call *call) {
  int64_t count = 0;
  for (size_t i = 0; i < call->self.list->count; i++)
    count += values_equal(call->in, call->self.list->items[i], call->args[0]);
  return int_value(count);
}

const Builtin sequence_methods[] = {
    {"count", sequence_count, TAKES(1, "value")},
    {"index", sequence_index, TAKES(1, "value")},
    {0},
};

static Value method_append(Call *call) {
  PUSH(call->in->cx, call->self.list, call->args[0]);
  return none_value();
}

static Value method_extend(Call *call) {
  list_extend(call->in, call->self.list, call->args[0]);
  return none_value();
}

static Value method_insert(Call *call) {
  int64_t length = (int64_t)call->self.list->count, position = index_argument(call, 0);
  list_splice(call->in, call->self.list, clamp64(position < 0 ? position + length : position, 0, length), 0,
              &call->args[1], 1);
  return none_value();
}

static Value method_pop(Call *call) {
  ValueList *list = call->self.list;
  int64_t position = checked_position(call->in, call->self, call->given[0] ? call->args[0] : int_value(-1),
                                      (int64_t)list->count);
  Value item = list->items[position];
  list_splice(call->in, list, position, 1, NULL, 0);
  return item;
}

static Value method_remove(Call *call) {
  item_set(call->in, call->self, int_value(position_of(call)), NULL);
  return none_value();
}

static Value method_reverse(Call *call) {
  list_reverse(call->in, call->self.list);
  return none_value();
}

static Value method_sort(Call *call) {
  Value sorted = list_sorted(call->in, call->self, call->args[0], call->args[1]);
  *call->self.list = *sorted.list;
  return none_value();
}

static Value method_clear(Call *call) {
  call->self.list->count = 0;
  return none_value();
}

static Value method_copy(Call *call) { return list_from(call->in, call->self); }

const Builtin list_methods[] = {
    {"append", method_append, TAKES(1, "value")},
    {"clear", method_clear, TAKES_NOTHING},
    {"copy", method_copy, TAKES_NOTHING},
    {"extend", method_extend, TAKES(1, "iterable")},
    {"insert", method_insert, TAKES(2, "index", "value")},
    {"pop", method_pop, TAKES(0, "index")},
    {"remove", method_remove, TAKES(1, "value")},
    {"reverse", method_reverse, TAKES_NOTHING},
    {"sort", method_sort, TAKES(0, "key", "reverse")},
    {0},
};

static Dict *own_dict(const Call *call) { return (Dict *)call->self.object; }

enum { KEYS, VALUES, ITEMS };

static Value dict_method_view(Call *call) {
  Value list = empty_list(call->in);
  size_t position = 0;
  int view = call->builtin->variant;
  for (const DictEntry *entry; (entry = dict_next(call->in, own_dict(call), &position));)
    PUSH(call->in->cx, list.list,
         view == ITEMS  ? pair_value(call->in, entry->key, entry->value)
         : view == KEYS ? entry->key
                        : entry->value);
  return list;
}

static Value dict_method_get(Call *call) {
  const Value *value = dict_find(call->in, own_dict(call), call->args[0]);
  return value ? *value : call->args[1];
}

static Value dict_method_setdefault(Call *call) {
  Value value = dict_method_get(call);
  dict_put(call->in, own_dict(call), call->args[0], value);
  return value;
}

static Value dict_method_pop(Call *call) {
  Value value = call->given[1] ? dict_method_get(call) : dict_get(call->in, own_dict(call), call->args[0]);
  dict_remove(call->in, own_dict(call), call->args[0]);
  return value;
}

static Value dict_method_popitem(Call *call) {
  Dict *dict = own_dict(call);
  if (!dict->count) raise_error(call->in, "KeyError", "the dict is empty");
  while (dict->entries.items[dict->entries.count - 1]->is_removed) dict->entries.count--;
  DictEntry *last = dict->entries.items[dict->entries.count - 1];
  last->is_removed = true;
  dict->count--;
  return pair_value(call->in, last->key, last->value);
}

static Value dict_method_update(Call *call) {
  if (call->given[0]) dict_update(call->in, own_dict(call), call->args[0]);
  for (size_t i = 0; i < call->extra.keyword_count; i++)
    dict_put(call->in, own_dict(call), string_value(call->extra.keywords[i]), call->extra.keyword_values[i]);
  return none_value();
}

static Value dict_method_copy(Call *call) {
  Dict *copy = dict_new(call->in);
  dict_update(call->in, copy, call->self);
  return object_value(&copy->base);
}

static Value dict_method_clear(Call *call) {
  *own_dict(call) = (Dict){.base = object_header(&DICT_TYPE)};
  return none_value();
}

const Builtin dict_methods[] = {
    {"clear", dict_method_clear, TAKES_NOTHING},
    {"copy", dict_method_copy, TAKES_NOTHING},
    {"get", dict_method_get, TAKES(1, "key", "default")},
    {"items", dict_method_view, TAKES_NOTHING, .variant = ITEMS},
    {"keys", dict_method_view, TAKES_NOTHING, .variant = KEYS},
    {"pop", dict_method_pop, TAKES(1, "key", "default")},
    {"popitem", dict_method_popitem, TAKES_NOTHING},
    {"setdefault", dict_method_setdefault, TAKES(1, "key", "default")},
    {"update", dict_method_update, TAKES(0, "items", "**")},
    {"values", dict_method_view, TAKES_NOTHING, .variant = VALUES},
    {0},
};
