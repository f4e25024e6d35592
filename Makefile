# grain, array_record and dm-tree have no wheels for a newer Python than the one in .python-version.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
VENV ?= .venv
PEERS ?= .venv-peers
RUNS ?= runs
BIN = $(VENV)/bin
# glibc's huge pages save XLA on a CPU its page faults. The benchmarks' peers get them too.
export GLIBC_TUNABLES ?= glibc.malloc.hugetlb=1

.PHONY: install demo test test-slow notebooks lint parity bench starter lock

install: $(VENV)/.installed

$(VENV)/.installed $(PEERS)/.installed: requirements.txt pyproject.toml .python-version
	@command -v "$(PYTHON)" >/dev/null || { echo "vst_jax needs Python $(PYTHON_VERSION); name one with PYTHON=" >&2; exit 1; }
	test -x $(@D)/bin/pip || "$(PYTHON)" -m venv $(@D)
	$(@D)/bin/pip install --quiet -r requirements.txt -e '.$(if $(filter $(PEERS),$(@D)),[peers])'
	touch $@

demo: install
	@$(BIN)/vst tell examples/hike --html "$(RUNS)/demo.html"
	@echo "The reasons are in $(RUNS)/demo.html"

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder -m 'not slow and not parity'

test-slow: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m 'slow and not parity'

notebooks: install
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/jupyter-execute notebooks/*.ipynb

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/shellcheck -x launch/*.sh .ci/run

parity: $(PEERS)/.installed
	$(PEERS)/bin/pytest -m parity

bench: $(PEERS)/.installed
	$(PEERS)/bin/python -m benchmarks all

# PHOTOS and CAPTIONS give the mean photo (docs/data.md). Without them it is kept from the present model.
PREPARE_STARTER = $(BIN)/vst prepare --config starter --vist "$(VIST)" \
	$(if $(PHOTOS),--centre_photos "$(PHOTOS)") $(if $(CAPTIONS),--centre_captions "$(CAPTIONS)")

# The writer first learns from all the corpus's styles, and then from the one that it can get right.
starter: install
	@test -n "$(VIST)" || { echo "usage: make starter VIST=DIR [PHOTOS=DIR CAPTIONS=FILE]" >&2; exit 1; }
	$(PREPARE_STARTER) --data "$(RUNS)/starter-broad" --written corpus
	$(BIN)/vst train --config starter --data "$(RUNS)/starter-broad" --workdir "$(RUNS)/starter-broad" \
		--config.writer.schedule.epochs=0.5
	$(PREPARE_STARTER) --data "$(RUNS)/starter" --written corpus/simple.jsonl
	$(BIN)/vst train --config starter --data "$(RUNS)/starter" --workdir "$(RUNS)/starter" \
		--config.writer.start_from="$(RUNS)/starter-broad/model/writer.safetensors"
	cp "$(RUNS)"/starter/model/* vst_jax/starter/

lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version $(PYTHON_VERSION) --no-header --no-annotate -o requirements.txt
