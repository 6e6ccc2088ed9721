ifeq ($(HAVE_CUDA),1)
CUDA_SOURCES := $(filter-out src/cuda/absent.c,$(shell find src/cuda -name '*.c'))
# cuDNN is installed apart from the toolkit, and is optional.
HAVE_CUDNN := $(shell $(CC) $(PREPROCESS) -E -include cudnn_graph.h -xc /dev/null >/dev/null 2>&1 && echo 1)
CUDNN_ABSENT := src/cuda/calls/cudnn/absent.c
CUDA_SOURCES := $(filter-out $(if $(HAVE_CUDNN),$(CUDNN_ABSENT),src/cuda/calls/cudnn/%),$(CUDA_SOURCES)) \
  $(if $(HAVE_CUDNN),,$(CUDNN_ABSENT))
else
CUDA_SOURCES := src/cuda/absent.c
endif
OBJECTS += $(CUDA_SOURCES:%.c=$(BUILD)/%.o)

# Kernels include these by their base names, from copies inside the binary.
DEVICE_HEADERS := $(sort $(shell find src/cuda -name '*.cuh') $(wildcard src/graph/*_rules.h))

$(BUILD)/device_headers.inc: $(DEVICE_HEADERS) src/cuda/build.mk
	@mkdir -p $(@D)
	for header in $(DEVICE_HEADERS); do \
	  echo "{\"$${header##*/}\", \"\""; \
	  od -An -v -to1 $$header | sed -e 's/ /\\/g' -e 's/.*/"&"/'; \
	  echo '},'; \
	done > $@

$(BUILD)/src/cuda/compiler.o: $(BUILD)/device_headers.inc
$(BUILD)/src/cuda/compiler.o: PREPROCESS += -I$(BUILD)
