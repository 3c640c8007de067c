# Each target sets up .venv with pip by itself.
PYTHON ?= python3
BIN := .venv/bin
VIEWER := .venv/viewer
PACKAGES := import sysconfig; print(sysconfig.get_path("purelib"))

.PHONY: demo test test-viewer lint weights

demo: .venv/installed
	$(BIN)/surenet denoise data/samples/cell.png -o demo-cell.png --report demo-cell.html --overwrite

# Each worker has a core, so further threads of NumPy's or torch's would only wait for each other.
test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4

# Needs Xvfb, Mesa and Qt's xcb libraries; .ci/run lists Debian's packages.
test-viewer: $(VIEWER)/installed
	xvfb-run --auto-servernum --server-args="-screen 0 1400x1000x24" \
		$(VIEWER)/bin/python -m pytest tests/viewer

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The shipped weights, from the images of configs/images.tsv: make weights DATA=FOLDER. Each run goes
# on from the weights of this commit, and resumes if it was stopped. docs/model-card.md says more.
START := c69da86
MODELS := fast gray color estimator

weights: .venv/installed
	$(BIN)/python configs/gather.py "$(or $(DATA),$(error give the images: DATA=FOLDER))" runs/images
	mkdir -p runs/start
	set -e; for name in $(MODELS); do \
		git show $(START):surenet/weights/$$name.safetensors >runs/start/$$name.safetensors; done
	set -e; for name in $(MODELS); do \
		$(BIN)/surenet train configs/$$name.toml; \
		cp runs/$$name/model.safetensors surenet/weights/$$name.safetensors; done

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# torchvision works only with the torch release that it was built for. Installed in one command, as
# here, pip picks such a pair (2.14.1 and 0.29.1, for example), so do not install torch beforehand.
.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -e ".[dev]"
	touch $@ .venv/installed

# napari gets its own environment, so that `make test` shows that nothing else needs it. A path file
# lends it the packages of .venv, which are gigabytes.
$(VIEWER)/installed: .venv/installed-dev
	$(PYTHON) -m venv $(VIEWER)
	$(BIN)/python -c '$(PACKAGES)' >"$$($(VIEWER)/bin/python -c '$(PACKAGES)')/dependencies.pth"
	$(VIEWER)/bin/pip install -e ".[napari]" "napari[pyqt6]" pytest-qt
	touch $@
