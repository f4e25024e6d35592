# The newest Python that is 3.11 or later, pyenv's too: 3.11 gets an older JAX, which decodes batches half as fast.
PYTHON ?= $(shell for python in python3 $(addprefix python3.,11 12 13 14) \
		"$${PYENV_ROOT:-$$HOME/.pyenv}"/versions/3.*[0-9]/bin/python3; do \
	"$$python" -c 'import sys, ensurepip; sys.version_info < (3, 11) or print(sys.version_info[1], sys.executable)' \
		2>/dev/null; done | sort -sn | tail -n 1 | cut -d ' ' -f 2-)
VENV ?= .venv
PEERS ?= .venv-peers
RUNS ?= runs
BIN = $(VENV)/bin
SAMPLES = astronaut.png rocket.jpg motorcycle_left.png coffee.png chelsea.png
# glibc's huge pages, which `vst` turns on for itself. The benchmarks' peers get them too.
export GLIBC_TUNABLES ?= glibc.malloc.hugetlb=1

.PHONY: install demo test notebooks lint parity bench starter lock

install: $(VENV)/.installed

$(VENV)/.installed $(PEERS)/.installed: requirements.txt pyproject.toml
	@test -n "$(PYTHON)" || { echo "vst_jax needs Python 3.11 or later; name one with PYTHON=" >&2; exit 1; }
	test -x $(@D)/bin/pip || "$(PYTHON)" -m venv $(@D)
	$(@D)/bin/pip install --quiet -r requirements.txt -e '.$(if $(filter $(PEERS),$(@D)),[peers])'
	touch $@

demo: install
	@cd "$$($(BIN)/python -c 'import skimage.data; print(*skimage.data.__path__)')" && \
		"$(abspath $(BIN))/vst" tell $(SAMPLES) --html "$(abspath $(RUNS))/demo.html"
	@echo "The reasons are in $(RUNS)/demo.html"

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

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
starter: install
	@test -n "$(VIST)" -a -n "$(IMAGE_CHAT)" || { echo "usage: make starter VIST=DIR IMAGE_CHAT=DIR [PHOTOS=DIR CAPTIONS=FILE]" >&2; exit 1; }
	$(BIN)/vst prepare --config default --data "$(RUNS)/starter" --vist "$(VIST)" --image_chat "$(IMAGE_CHAT)" \
		$(if $(PHOTOS),--centre_photos "$(PHOTOS)") $(if $(CAPTIONS),--centre_captions "$(CAPTIONS)")
	$(BIN)/vst train --config default --data "$(RUNS)/starter" --workdir "$(RUNS)/starter"
	cp "$(RUNS)"/starter/model/* vst_jax/starter/

lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 --no-header --no-annotate -o requirements.txt
