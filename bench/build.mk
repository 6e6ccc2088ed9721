# make bench [DEVICE=cuda] [GRAPHS='swiglu models'] [SET='R=4100'] [TUNE=1] [PEERS=jax] [MEASURE=threads] [STORED=FILE]
# Times mlxrun beside the peers that PYTHON can import; see docs/performance.md.
PYTHON ?= python3
DEVICE ?= cpu

bench: $(BUILD)/mlxrun
	@$(PYTHON) -m bench $(GRAPHS) --mlxrun $< --save $(BUILD)/bench --device $(DEVICE) $(if $(TUNE),--tune) \
	  $(SET:%=--set %) $(PEERS:%=--peer %) $(MEASURE:%=--measure %) $(STORED:%=--stored-peers %) $(JOBS:%=--jobs %)

# Looks for sizes at which a product is suddenly slower.
cliffs: $(BUILD)/mlxrun
	@$(PYTHON) -m bench.cliffs --mlxrun $<

# make survey [DEVICE=cuda] [ONLY=PATTERN]: looks for ops, shapes and types that are far slower than in PyTorch.
survey: $(BUILD)/mlxrun
	@$(PYTHON) -m bench.survey '$(ONLY)' --mlxrun $< --device $(DEVICE)

.PHONY: bench cliffs survey
