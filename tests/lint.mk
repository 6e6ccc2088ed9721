# `make tidy` runs clang-tidy on all C, and passes over the files that it passed before unless they changed.
TIDY_SOURCES := $(shell find src tests -name '*.c')
ifeq ($(HAVE_CUDA),0)
TIDY_SOURCES := $(filter-out src/cuda/% tests/sim/%,$(TIDY_SOURCES))
endif
# Stand-ins for what the build defines for single files.
TIDY_FLAGS := -Itests -I$(BUILD) -DISA_SUFFIX=baseline \
  $(foreach name,GVC_LIBRARY SOURCE_FOLDER SIM_FOLDER HOST_COMPILER,-D$(name)='"x"')

# Only an Arm compiler knows its instruction.
$(BUILD)/tidy/src/cpu/dots/dotprod.passed: TIDY_FLAGS += -DTWIN_INSTRUCTIONS='"unit/twin_instructions.h"'

$(BUILD)/tidy/%.passed: %.c .clang-tidy | $(BUILD)/libmlxrun.a
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(PREPROCESS) $(TIDY_FLAGS) >$@.log 2>&1 || { cat $@.log; false; }
	@$(CC) $(PREPROCESS) $(TIDY_FLAGS) -MM -MP -MT $@ -MF $@.d $<
	@touch $@

tidy: $(TIDY_SOURCES:%.c=$(BUILD)/tidy/%.passed)

.PHONY: tidy
