PYTHON ?= python3
VENV ?= .venv

.PHONY: demo test lint bundle

# Tracks the sample clip. It needs only the base install, so no PyTorch is fetched.
demo: $(VENV)/.installed
	mkdir -p build
	$(VENV)/bin/tubelet track examples/street.mp4 -o build/tracks.jsonl -o build/drawn.mp4

test: $(VENV)/.developing
	OMP_NUM_THREADS=1 $(VENV)/bin/python -m pytest --numprocesses=2 --dist=loadgroup --no-loadscope-reorder

lint: $(VENV)/.developing
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

# Exports the shipped graphs again, after a change to a stage. WEIGHTS=FILE ships other weights.
bundle: $(VENV)/.developing
	$(VENV)/bin/python -m tubelet.export.fast $(if $(WEIGHTS),--weights "$(WEIGHTS)")

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.developing: $(VENV)/.installed
	$(VENV)/bin/python -m pip install --quiet --editable ".[dev]"
	touch $@

include cpp/cpp.mk
