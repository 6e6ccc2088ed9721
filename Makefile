# make              build/mlxrun; with SANITIZE=1, build-sanitize/mlxrun under ASan and UBSan
# make deps         install the Debian packages that building and testing need; other goals may follow
# make demo, test   run an example, or the tests
# make install, uninstall, dist, deb   see packaging/build.mk

# Parallel unless -j says otherwise, but never beside `clean`.
ifeq ($(MAKELEVEL)$(filter clean,$(MAKECMDGOALS)),0)
MAKEFLAGS += -j$(shell nproc)
endif

ifneq ($(filter deps,$(MAKECMDGOALS)),)
# The other goals go to a second make, which finds the compiler that has just been installed.
LATER_GOALS := $(filter-out deps,$(MAKECMDGOALS))
deps:
	@packaging/install-packages.sh $$(sed 's/#.*//' packaging/build-packages.txt)
	$(if $(LATER_GOALS),@$(MAKE) --no-print-directory $(LATER_GOALS))
$(LATER_GOALS): deps
	@:
.PHONY: deps $(LATER_GOALS)
else

BUILD ?= build$(if $(SANITIZE),-sanitize)
CUDA_HOME ?= /usr/local/cuda
CFLAGS ?= -O2 -g

# The GPU back end needs a whole toolkit, 12.8 or later.
CUDA_HEADERS := $(addprefix $(CUDA_HOME)/include/,cuda_runtime_api.h nvrtc.h cublasLt.h cufft.h cusolverDn.h nvtx3/nvToolsExt.h)
HAVE_CUDA := $(or $(if $(filter-out $(wildcard $(CUDA_HEADERS)),$(CUDA_HEADERS)),,$(shell \
  awk '$$2 == "CUDART_VERSION" { print ($$3 >= 12080); exit }' $(firstword $(CUDA_HEADERS)))),0)
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)
# Graphviz's layout library loads on first need, and must be the one that goes with the cgraph linked.
GVC_LIBRARY := $(or $(shell objdump -p $$($(CC) -print-file-name=libgvc.so) 2>/dev/null | awk '/SONAME/ {print $$2}'),libgvc.so)
PREPROCESS := -std=gnu11 -D_GNU_SOURCE -DHAVE_CUDA=$(HAVE_CUDA) -Isrc -isystem $(CUDA_HOME)/include $(CPPFLAGS)
# Contraction is decided on the graph, so the C compiler must not add any of its own.
COMPILE = $(CC) $(PREPROCESS) -Wall -Wextra -ffp-contract=off -fno-math-errno -pthread $(SANITIZERS) $(CFLAGS)
LINK = $(CC) -pthread $(SANITIZERS) $(LDFLAGS)
LIBRARIES := -lcjson -lcgraph -lprotobuf-nanopb -lz -ldl -lm

all: $(BUILD)/mlxrun

# The back ends list their own objects: one has an object per instruction set, the other needs a toolkit.
SOURCES := $(filter-out src/cpu/% src/cuda/% src/cli/main.c,$(sort $(shell find src -name '*.c')))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o)
include src/cpu/build.mk src/cuda/build.mk src/read/library/build.mk

$(BUILD)/src/report/graphviz.o: PREPROCESS += -DGVC_LIBRARY='"$(GVC_LIBRARY)"'

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -MMD -MP -c $< -o $@

# Changes its name when a toolkit comes or goes, so that what depends on that is made again.
$(BUILD)/cuda-$(HAVE_CUDA).stamp:
	@mkdir -p $(@D) && rm -f $(BUILD)/cuda-*.stamp && touch $@

$(BUILD)/libmlxrun.a: $(OBJECTS) $(BUILD)/cuda-$(HAVE_CUDA).stamp
	@rm -f $@
	@$(AR) rcs $@ $(OBJECTS)

$(BUILD)/mlxrun: $(BUILD)/src/cli/main.o $(BUILD)/libmlxrun.a
	$(LINK) $^ $(LIBRARIES) -o $@
ifeq ($(HAVE_CUDA),0)
	@echo "$@ is CPU-only: $(CUDA_HOME) has no whole CUDA toolkit of 12.8 or later. See CUDA_HOME."
endif

demo: $(BUILD)/mlxrun
	$< examples/first.json

clean:
	rm -rf build build-*

include packaging/build.mk tests/build.mk tests/sim/build.mk tests/lint.mk
-include tests/fuzz/build.mk bench/build.mk

$(UNIT_TESTS:=.o): $(BUILD)/cuda-$(HAVE_CUDA).stamp

.PHONY: all demo clean
.DELETE_ON_ERROR:
-include $(shell find $(BUILD) -type f -name '*.d' 2>/dev/null)
endif
