# `make test` runs everything, and `make test ONLY=PATTERN` the tests whose names match. `make unit-NAME` builds
# and runs tests/unit/test_NAME.c alone. tests/sim/build.mk adds the target `sim` and the variable SIM_ENV.
SUPPORT_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c tests/reference/*.c))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
GOLDEN_COMPARE := $(BUILD)/tests/golden/compare
RANDOM_GRAPHS := $(BUILD)/tests/random/random
TEST_LIBRARIES := $(BUILD)/libsupport.a $(BUILD)/libmlxrun.a
TEST_ENV = BUILD='$(abspath $(BUILD))' SIM_ENV='$(SIM_ENV)'

$(BUILD)/tests/%.o: PREPROCESS += -Itests

$(BUILD)/libsupport.a: $(SUPPORT_OBJECTS)
	@rm -f $@
	$(AR) rcs $@ $^

$(UNIT_TESTS): %: %.o $(TEST_LIBRARIES)
	$(LINK) $(filter %.o,$^) $(TEST_LIBRARIES) $(LIBRARIES) -lcmocka $(WRAPPED:%=-Wl,--wrap=%) -o $@

$(BUILD)/tests/unit/test_out_of_memory: WRAPPED := allocate duplicate malloc calloc posix_memalign mmap
$(BUILD)/tests/unit/test_sink: WRAPPED := open

# The loops of every dot product, with portable twins of their instructions. They take the library's place.
$(BUILD)/tests/twins/%.o: src/cpu/dots/%.c
	@mkdir -p $(@D)
	$(COMPILE) -O1 -g1 -DTWIN_INSTRUCTIONS='"unit/twin_instructions.h"' -MMD -MP -c $< -o $@
$(BUILD)/tests/unit/test_cpu_twins: $(patsubst %,$(BUILD)/tests/twins/%.o,$(DOTS_x86_64) $(DOTS_aarch64))
$(BUILD)/tests/unit/test_cpu_twins: WRAPPED := dot_product_for

$(GOLDEN_COMPARE): %: %.o $(TEST_LIBRARIES)
	$(LINK) $^ $(LIBRARIES) -o $@

$(RANDOM_GRAPHS): $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/random/*.c)) $(TEST_LIBRARIES)
	$(LINK) $^ $(LIBRARIES) -o $@

test-programs: $(BUILD)/mlxrun $(UNIT_TESTS) $(GOLDEN_COMPARE) $(RANDOM_GRAPHS) sim

test: test-programs
	@$(TEST_ENV) tests/run.sh '$(ONLY)'

unit-%: $(BUILD)/tests/unit/test_%
	@$< $(if $(ONLY),'$(ONLY)')

# A long run of random graphs. `OPTIONS=--help` lists the options.
OPTIONS ?= --count 20000
test-random: $(RANDOM_GRAPHS)
	$< $(OPTIONS)

# Rewrites each tests/golden/NAME.dot that exists. Read the diff before keeping it.
golden-dot: $(BUILD)/mlxrun
	@$(TEST_ENV) tests/golden/check.sh --rewrite-dot

# Rewrites tests/plans, where a change of fusion shows as a diff.
plans: $(BUILD)/tests/unit/test_plans
	@REWRITE=1 $<

.PHONY: plans test test-programs test-random golden-dot sim
