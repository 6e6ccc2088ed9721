# The modules of the text format that are written in it, as initialisers of a Source each.
LIBRARY_FILES := $(sort $(shell find src/read/library -name '*.mlxg'))

$(BUILD)/library.inc: $(LIBRARY_FILES) $(dir $(LIBRARY_FILES)) src/read/library/build.mk
	@mkdir -p $(@D)
	@for file in $(LIBRARY_FILES); do \
	  echo "{\"$${file#src/read/library/}\", \"\""; \
	  od -An -v -to1 $$file | sed -e 's/ /\\/g' -e 's/.*/"&"/'; \
	  echo ", $$(wc -c <$$file)},"; \
	done > $@

LIBRARY_READERS := $(addsuffix /src/read/text/search.o,$(BUILD) $(BUILD)/fuzz) $(BUILD)/tidy/src/read/text/search.passed
$(LIBRARY_READERS): $(BUILD)/library.inc
PREPROCESS += -I$(BUILD)
