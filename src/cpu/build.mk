# A file named *_simd.c is compiled once per instruction set; see isa.h.
CPU_SOURCES := $(wildcard src/cpu/*.c src/cpu/*/*.c)
SIMD_SOURCES := $(filter %_simd.c,$(CPU_SOURCES))
MACHINE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
ISAS := baseline $(if $(filter x86_64,$(MACHINE)),avx2 avx512)
ISA_FLAGS_avx2 := -march=x86-64-v3
ISA_FLAGS_avx512 := -march=x86-64-v4 -mprefer-vector-width=512
# Nothing reads the floating-point exception flags, and without them a choice between values can vectorise.
SIMD_LEVEL ?= $(if $(SANITIZE),-O1,-O3)
SIMD_FLAGS := $(SIMD_LEVEL) -g1 -fno-trapping-math
if_known = $(shell $(CC) -Werror $(1) -fsyntax-only -xc /dev/null 2>/dev/null && echo $(1))
# Otherwise a loop's speed moves by up to a sixth with the size of the code before it.
SIMD_FLAGS += $(call if_known,-falign-functions=64 -falign-loops=64 -falign-jumps=64)
# GCC would otherwise finish one vector before it starts the next, whatever the order in the source.
KEEP_ORDER := $(call if_known,-fno-tree-ter)
$(BUILD)/src/cpu/loops/%.o: SIMD_FLAGS += $(KEEP_ORDER)
# Registers hold lanes of one type after another.
$(BUILD)/src/cpu/loops/%.o $(BUILD)/src/cpu/tile/%.o: COMPILE += -fno-strict-aliasing
$(BUILD)/src/cpu/loops/%.o: COMPILE += -g1 -fopenmp-simd

# Each file of dot products is for one instruction set.
DOTS_x86_64 := avx512_vnni avx512_bf16 amx
DOTS_aarch64 := dotprod
DOTS_FLAGS_x86_64 := $(ISA_FLAGS_avx512)
DOTS_FLAGS_aarch64 := -march=armv8.2-a+dotprod
DOT_OBJECTS := $(DOTS_$(MACHINE):%=$(BUILD)/src/cpu/dots/%.o)
$(DOT_OBJECTS): COMPILE += $(SIMD_FLAGS) $(DOTS_FLAGS_$(MACHINE))
CPU_SOURCES := $(filter-out $(patsubst %,src/cpu/dots/%.c,$(DOTS_x86_64) $(DOTS_aarch64)),$(CPU_SOURCES))

OBJECTS += $(DOT_OBJECTS) $(patsubst %.c,$(BUILD)/%.o,$(filter-out $(SIMD_SOURCES),$(CPU_SOURCES)))
OBJECTS += $(foreach isa,$(ISAS),$(SIMD_SOURCES:%.c=$(BUILD)/%.$(isa).o))

define ISA_RULE
$$(BUILD)/%.$(1).o: %.c
	@mkdir -p $$(@D)
	$$(COMPILE) $$(SIMD_FLAGS) $$(ISA_FLAGS_$(1)) -DISA_SUFFIX=$(1) -MMD -MP -c $$< -o $$@
endef
$(foreach isa,$(ISAS),$(eval $(call ISA_RULE,$(isa))))
