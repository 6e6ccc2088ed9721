# `make fuzz` runs each reader under libFuzzer, ASan and UBSan for SECONDS; `make fuzz-text` runs one. It needs
# clang. The corpora and any findings stay in $(FUZZ).
FUZZ := $(BUILD)/fuzz
FUZZ_TARGETS := text json mlxfn onnx npy npz safetensors gguf
SECONDS ?= 60
FUZZ_OBJECTS := $(patsubst %.c,$(FUZZ)/%.o,tests/fuzz/fuzz.c $(filter $(addprefix src/,base/% graph/% io/% ops/% read/%),$(SOURCES)))
# Lower limits keep an endless loop from taking seconds. The arena has red zones under a macro that only GCC sets.
FUZZ_COMPILE := clang $(PREPROCESS) -O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all \
  -D__SANITIZE_ADDRESS__ -DMAX_BUILD_STEPS=300000LL '-DMAX_BUILD_BYTES=(32LL << 20)'

$(FUZZ)/%.o: %.c
	@mkdir -p $(@D)
	@$(FUZZ_COMPILE) -fsanitize=fuzzer-no-link -MMD -MP -c $< -o $@

$(FUZZ)/fuzzer: $(FUZZ_OBJECTS)
	@$(FUZZ_COMPILE) -fsanitize=fuzzer $^ $(LIBRARIES) -o $@

$(FUZZ)/seeds: tests/fuzz/seeds.sh | $(BUILD)/mlxrun
	@$< $(BUILD)/mlxrun $@

# It runs in an empty folder, so that a graph which names a file finds none.
$(FUZZ_TARGETS:%=fuzz-%): fuzz-%: $(FUZZ)/fuzzer $(FUZZ)/seeds
	@mkdir -p $(FUZZ)/corpus/$* $(FUZZ)/empty && ln -sf fuzzer $(FUZZ)/$*
	cd $(FUZZ)/empty && ../$* ../corpus/$* ../seeds -max_total_time=$(SECONDS) -max_len=8192 -timeout=20 \
	  -close_fd_mask=2 -verbosity=0 -print_final_stats=1 -artifact_prefix=../$*- </dev/null

fuzz: $(FUZZ_TARGETS:%=fuzz-%)

.PHONY: fuzz $(FUZZ_TARGETS:%=fuzz-%)
