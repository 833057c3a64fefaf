PYTHON ?= python3
VENV ?= .venv
PEERS ?= build/peers

.PHONY: demo test lint bundle benchmarks accuracy peers

# Tracks the sample clip. It needs only the base install, so no PyTorch is fetched.
demo: $(VENV)/.installed
	mkdir -p build
	$(VENV)/bin/tubelet track examples/street.mp4 -o build/tracks.jsonl -o build/drawn.mp4 -o build/report.html

test: $(VENV)/.developing
	OMP_NUM_THREADS=1 $(VENV)/bin/python -m pytest --numprocesses=2 --dist=loadgroup --no-loadscope-reorder

lint: $(VENV)/.developing
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports --no-cache

# Exports the shipped graphs again, after a change to a stage. WEIGHTS=FILE ships other weights.
bundle: $(VENV)/.developing
	$(VENV)/bin/python -m tubelet.export.fast $(if $(WEIGHTS),--weights "$(WEIGHTS)")

# The timed figures and the chart of docs/benchmarks.md. Run it on an idle machine.
benchmarks: $(PEERS)/.installed
	set -e; for each in speed idle cameras startup memory sweep commands tradeoff; do \
		$(PEERS)/bin/python -m benchmarks.$$each $(NEEDED) --json benchmarks/results/cpu.json; done
	$(PEERS)/bin/python -m benchmarks.chart benchmarks/results/cpu.json docs/tradeoff.svg

# The figures that do not depend on the machine: Tubelet's accuracy, and the peers'.
accuracy: $(PEERS)/.installed
	set -e; for each in tracking one_object; do \
		$(PEERS)/bin/python -m benchmarks.$$each $(NEEDED) --json benchmarks/results/accuracy.json; done

peers: $(PEERS)/.installed
	set -e; for each in peers follow; do \
		$(PEERS)/bin/python -m benchmarks.$$each $(NEEDED) --json benchmarks/results/peers.json; done

NEEDED = "$(or $(FOOTAGE),$(error add FOOTAGE=DIR, the folder that holds train/ and val/))" $(if $(MODELS),--models "$(MODELS)")

# An environment of its own, since OpenCV's trackers are in a package that shares its files with the usual one.
$(PEERS)/.installed: pyproject.toml
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet --editable ".[peers]"
	$(PEERS)/bin/python -m pip uninstall --quiet --yes opencv-python
	$(PEERS)/bin/python -m pip install --quiet --force-reinstall --no-deps opencv-contrib-python-headless
	touch $@

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.developing: $(VENV)/.installed
	$(VENV)/bin/python -m pip install --quiet --editable ".[dev]"
	touch $@

include cpp/cpp.mk
