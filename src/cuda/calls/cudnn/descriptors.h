// The functions of cuDNN's backend API, and its descriptors.
#pragma once

#include "cuda/calls/cudnn/pattern.h"

// clang-format off
#define CUDNN_FUNCTIONS(X)                                                                                   \
  X(cudnnGetVersion) X(cudnnGetErrorString) X(cudnnCreate) X(cudnnDestroy) X(cudnnSetStream)                 \
  X(cudnnBackendCreateDescriptor) X(cudnnBackendDestroyDescriptor) X(cudnnBackendSetAttribute)               \
  X(cudnnBackendGetAttribute) X(cudnnBackendFinalize) X(cudnnBackendExecute)
// clang-format on

typedef struct {
  CUDNN_FUNCTIONS(FUNCTION_POINTER)
} Cudnn;

extern Cudnn cudnn;

// False unless it is there with all that it may load later.
bool cudnn_load(Context *cx);

typedef cudnnBackendDescriptor_t Descriptor;

typedef struct {
  cudnnBackendAttributeName_t name;
  cudnnBackendAttributeType_t type;
  int64_t count; // 0 leaves it unset
  const void *values;
} Attribute;

#define MANY(name, type, count, values)                                                                      \
  { CUDNN_ATTR_##name, CUDNN_TYPE_##type, (int64_t)(count), values }
#define ONE(name, type, Type, value) MANY(name, type, 1, &(Type){value})
#define PART(name, descriptor) ONE(name, BACKEND_DESCRIPTOR, Descriptor, descriptor)

// Descriptors are destroyed with the context. A descriptor is NULL if cuDNN refused it or any of its parts.
Descriptor descriptor_blank(Context *cx, cudnnBackendDescriptorType_t kind);
Descriptor descriptor_new(Context *cx, cudnnBackendDescriptorType_t kind, const Attribute *attributes,
                          size_t count);
#define DESCRIPTOR(cx, kind, ...)                                                                            \
  descriptor_new(cx, CUDNN_BACKEND_##kind##_DESCRIPTOR, (Attribute[]){__VA_ARGS__},                          \
                 sizeof((Attribute[]){__VA_ARGS__}) / sizeof(Attribute))

// How many values the attribute has, or -1 on failure.
int64_t descriptor_get(Descriptor descriptor, cudnnBackendAttributeName_t name,
                       cudnnBackendAttributeType_t type, int64_t most, void *values);
#define DESCRIPTOR_GET(descriptor, name, type, most, values)                                                 \
  descriptor_get(descriptor, CUDNN_ATTR_##name, CUDNN_TYPE_##type, most, values)

// The pattern as an operation graph.
Descriptor describe_pattern(Context *cx, cudnnHandle_t handle, const Pattern *pattern);
