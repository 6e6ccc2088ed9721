#include "cuda/calls/cudnn/plans.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "cuda/calls/cudnn/cudnn.h"
#include "cuda/calls/cudnn/descriptors.h"
#include "cuda/tune.h"

#define OLDEST_VERSION 91002 // older ones mask attention by other rules
#define OLDEST_ARCH 80
#define LEAST_OPERATIONS 2e9 // below this, our own kernels lose microseconds, and loading cuDNN far more
#define MOST_SUGGESTIONS 64
#define CANDIDATES_TO_TUNE 8

typedef struct {
  bool is_tried;
  cudnnHandle_t handle;
  Map plans; // by CacheKey
} Session;

// The candidates for one pattern, best first. One is left after tuning.
struct Plans {
  cudnnHandle_t handle;
  CacheKey key;
  Descriptor candidates[CANDIDATES_TO_TUNE];
  int count;
  int64_t workspace_bytes;
};

typedef struct {
  Plans *plans;
  Pattern pattern;
  Place workspace;
  Descriptor arguments;
} PatternCall;

static size_t cudnn_version(void) { return cudnn.cudnnGetVersion(); }

static bool is_usable(const CudaDevice *device) {
  static bool is_known, answer;
  double start_ms = clock_ms();
  if (!is_known) answer = cudnn_load(device->cx) && cudnn_version() >= OLDEST_VERSION;
  is_known = true;
  *device->base.starting_ms += clock_ms() - start_ms;
  return answer;
}

static bool setting_is(const char *value) {
  const char *setting = getenv("MLXRUN_CUDNN");
  return setting && !strcmp(setting, value);
}

bool cudnn_goes_first(void) { return setting_is("first"); }

bool cudnn_is_worth_trying(const CudaDevice *device, double operations) {
  return device->is_present && device->limits.arch >= OLDEST_ARCH && !setting_is("0") &&
         operations >= LEAST_OPERATIONS && is_usable(device);
}

static void destroy_handle(void *handle) { cudnn.cudnnDestroy(handle); }

static Session *session_of(Context *cx, CudaDevice *device) {
  Session *session = device_shared(device, "cuDNN", sizeof(Session));
  if (session->is_tried) return session;
  session->is_tried = true;
  cudaStream_t stream = device_stream(cx, device);
  cudnnHandle_t handle;
  double start_ms = clock_ms();
  cudnnStatus_t status = cudnn.cudnnCreate(&handle);
  *device->base.starting_ms += clock_ms() - start_ms;
  if (status != CUDNN_STATUS_SUCCESS) return session;
  context_defer(device->cx, destroy_handle, handle);
  if (cudnn.cudnnSetStream(handle, stream) == CUDNN_STATUS_SUCCESS) session->handle = handle;
  return session;
}

static CacheKey key_of(const CudaDevice *device, const Pattern *p) {
  size_t settings[] = {cudnn_version(), device->base.options.tf32, device->base.options.tune};
  CacheKey key = cache_key(cache_key_string((CacheKey){0}, device->base.name), settings, sizeof settings);
  key = cache_key(key, p->tensors.items, p->tensors.count * sizeof *p->tensors.items);
  return cache_key(key, p->operations.items, p->operations.count * sizeof *p->operations.items);
}

static bool is_faithful(Context *cx, Descriptor configuration, bool allows_tensor_cores) {
  Descriptor engine = descriptor_blank(cx, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  if (!engine || DESCRIPTOR_GET(configuration, ENGINECFG_ENGINE, BACKEND_DESCRIPTOR, 1, &engine) < 0)
    return false;
  cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT];
  int64_t count = DESCRIPTOR_GET(engine, ENGINE_NUMERICAL_NOTE, NUMERICAL_NOTE, COUNT_OF(notes), notes);
  if (count < 0 || count > (int64_t)COUNT_OF(notes)) return false;
  // All other notes tell of lost precision, of an order left to timing, or of transforms that spread a NaN.
  for (int64_t i = 0; i < count; i++)
    if (notes[i] != CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP &&
        !(notes[i] == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && allows_tensor_cores))
      return false;
  return true;
}

static void add_candidate(Plans *plans, Descriptor plan) {
  int64_t bytes;
  if (DESCRIPTOR_GET(plan, EXECUTION_PLAN_WORKSPACE_SIZE, INT64, 1, &bytes) < 0 ||
      bytes > CUDNN_WORKSPACE_LIMIT)
    return;
  plans->candidates[plans->count++] = plan;
  plans->workspace_bytes = max64(plans->workspace_bytes, bytes);
}

static void add_suggestions(CudaDevice *device, Plans *plans, const Pattern *pattern) {
  Context *cx = device->cx;
  DeviceOptions options = device->base.options;
  Descriptor heuristic = DESCRIPTOR(
      cx, ENGINEHEUR, PART(ENGINEHEUR_OPERATION_GRAPH, describe_pattern(cx, plans->handle, pattern)),
      ONE(ENGINEHEUR_MODE, HEUR_MODE, cudnnBackendHeurMode_t, CUDNN_HEUR_MODE_A));
  Descriptor configurations[MOST_SUGGESTIONS];
  int64_t count =
      min64(DESCRIPTOR_GET(heuristic, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, 0, NULL), MOST_SUGGESTIONS);
  if (count <= 0) return;
  for (int64_t i = 0; i < count; i++)
    if (!(configurations[i] = descriptor_blank(cx, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR))) return;
  count =
      min64(DESCRIPTOR_GET(heuristic, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, count, configurations), count);

  bool allows_tensor_cores = options.tf32 || pattern->tensors.items[0].type != CUDNN_DATA_FLOAT;
  for (int64_t i = 0; i < count && plans->count < (options.tune ? CANDIDATES_TO_TUNE : 1); i++) {
    if (!is_faithful(cx, configurations[i], allows_tensor_cores)) continue;
    add_candidate(plans,
                  DESCRIPTOR(cx, EXECUTION_PLAN, MANY(EXECUTION_PLAN_HANDLE, HANDLE, 1, &plans->handle),
                             PART(EXECUTION_PLAN_ENGINE_CONFIG, configurations[i])));
  }
}

// A saved plan holds the kernels that cuDNN compiled for it.
static void save_best(Context *cx, const CudaDevice *device, const Plans *plans) {
  int64_t size = DESCRIPTOR_GET(plans->candidates[0], EXECUTION_PLAN_JSON_REPRESENTATION, CHAR, 0, NULL);
  if (size <= 0) return;
  char *text = NEW_ARRAY(cx, char, size);
  if (DESCRIPTOR_GET(plans->candidates[0], EXECUTION_PLAN_JSON_REPRESENTATION, CHAR, size, text) > 0)
    cache_write(&device->cache, plans->key, text, (size_t)size);
}

static void add_saved(CudaDevice *device, Plans *plans) {
  size_t size;
  char *text = cache_read(&device->cache, plans->key, &size);
  if (!text) return;
  context_defer(device->cx, free, text);
  add_candidate(plans,
                DESCRIPTOR(device->cx, EXECUTION_PLAN, MANY(EXECUTION_PLAN_HANDLE, HANDLE, 1, &plans->handle),
                           MANY(EXECUTION_PLAN_JSON_REPRESENTATION, CHAR, size, text)));
}

static Plans *make_plans(CudaDevice *device, cudnnHandle_t handle, CacheKey key, const Pattern *pattern) {
  Plans *plans = NEW(device->cx, Plans);
  *plans = (Plans){.handle = handle, .key = key};
  add_saved(device, plans);
  if (plans->count) return plans;
  add_suggestions(device, plans, pattern);
  if (plans->count == 1) save_best(pattern->cx, device, plans);
  return plans;
}

Plans *cudnn_find_plans(Lowering *lowering, const Pattern *pattern) {
  CudaDevice *device = lowering->device;
  Session *session = session_of(lowering->cx, device);
  if (!session->handle) return NULL;
  CacheKey key = key_of(device, pattern);
  Plans *plans = map_get(&session->plans, &key, sizeof key);
  if (!plans) {
    plans = make_plans(device, session->handle, key, pattern);
    *map_slot(device->cx, &session->plans, &key, sizeof key) = plans;
  }
  return plans->count ? plans : NULL;
}

static Descriptor describe_arguments(const Running *running, const PatternCall *call) {
  size_t count = call->pattern.bindings.count;
  int64_t ids[count];
  void *addresses[count];
  for (size_t i = 0; i < count; i++) {
    Binding *binding = &call->pattern.bindings.items[i];
    ids[i] = binding->tensor;
    addresses[i] =
        binding->place.kind == PLACE_NULL ? &binding->number : place_address(running, binding->place);
  }
  return DESCRIPTOR(running->cx, VARIANT_PACK, MANY(VARIANT_PACK_UNIQUE_IDS, INT64, count, ids),
                    MANY(VARIANT_PACK_DATA_POINTERS, VOID_PTR, count, addresses),
                    ONE(VARIANT_PACK_WORKSPACE, VOID_PTR, void *, place_address(running, call->workspace)));
}

static cudnnStatus_t execute(const PatternCall *call, int candidate) {
  return cudnn.cudnnBackendExecute(call->plans->handle, call->plans->candidates[candidate], call->arguments);
}

static bool try_candidate(const Running *running, void *state, int index) {
  (void)running;
  return execute(state, index) == CUDNN_STATUS_SUCCESS;
}

static void set_up(const Running *running, void *state) {
  PatternCall *call = state;
  Plans *plans = call->plans;
  call->arguments = describe_arguments(running, call);
  if (!call->arguments) fail_machine(running->cx, "cuDNN refused the addresses of its operands");
  if (plans->count == 1) return;
  plans->candidates[0] = plans->candidates[tune(running, plans->key, plans->count, try_candidate, call)];
  plans->count = 1;
  save_best(running->cx, running->device, plans);
}

static void record(const Running *running, void *state) {
  cudnnStatus_t status = execute(state, 0);
  if (status != CUDNN_STATUS_SUCCESS)
    fail_machine(running->cx, "cuDNN failed in %s: %s; MLXRUN_CUDNN=0 runs without it",
                 node_label(running->step->call), cudnn.cudnnGetErrorString(status));
}

void cudnn_add_call(Lowering *lowering, Plans *plans, const Pattern *pattern) {
  PatternCall *call = NEW(lowering->cx, PatternCall);
  *call = (PatternCall){plans, *pattern, .workspace = add_workspace(lowering, plans->workspace_bytes)};
  add_library_call(lowering, (LibraryCall){set_up, record, call, .is_exclusive = true});
}
