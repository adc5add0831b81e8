# CatBoost, which the tests use, has no build for a later Python yet.
PYTHON ?= $(shell python3.14 -V >/dev/null 2>&1 && echo python3.14 || echo python3)
TORCH ?= torch
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet
PYTEST := $(BIN)/pytest -n 2 --dist loadgroup
MARKERS ?= not kaggle and not networks
# The tests start many processes. Each would compile every module again, which doubles its start-up time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: run lab gallery test test-networks test-kaggle test-environments bench venv

run: .venv/installed  ## the demo, or: make run ARGS='params/forecast.yml --data DIR'
	$(BIN)/kit run $(ARGS)

lab: .venv/installed  ## its terminals find `kit` too
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/jupyter lab notebooks/01_eda.ipynb --ServerApp.root_dir=. $(ARGS)

gallery: .venv/installed  ## the demo's notebooks with their plots, in docs/gallery
	$(BIN)/python docs/render.py

test: .venv/installed-dev  ## after `make test-environments`, `make test MARKERS=` runs every tier
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(PYTEST) -m "$(MARKERS)"

test-networks: .venv/installed-networks
	$(BIN)/mypy
	$(PYTEST) -m networks

test-kaggle: .venv/installed-dev .venv-kaggle/installed  ## exports, run on Kaggle's library versions
	$(PYTEST) -m kaggle

test-environments: .venv/installed-networks .venv-kaggle/installed

# A python3.13 on the PATH may be a version manager's shim that does not run, so try it.
.venv-kaggle/installed: tests/kaggle-requirements.txt
	rm -rf .venv-kaggle
	python3.13 -m venv .venv-kaggle 2>/dev/null || { rm -rf .venv-kaggle && \
		micromamba create --quiet --yes --prefix "$(CURDIR)/.venv-kaggle" --channel conda-forge python=3.13 pip; }
	.venv-kaggle/bin/python -m pip install --quiet --no-compile --requirement $<
	touch $@

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

# A .venv that is missing, broken or of too old a Python is made anew.
NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 14))'
venv:
	@$(BIN)/python $(NEW_ENOUGH) 2>/dev/null || { $(PYTHON) $(NEW_ENOUGH) || \
		{ echo "This needs Python 3.14 or later. Name one, as in: make PYTHON=/path/to/python" >&2; exit 1; }; \
		$(PYTHON) -m venv --clear .venv; }

.venv/pyvenv.cfg: venv ;

.venv/installed: pyproject.toml .venv/pyvenv.cfg
	$(PIP) --editable .
	touch $@

.venv/installed-dev: pyproject.toml .venv/pyvenv.cfg
	$(PIP) --no-compile --editable '.[models,cluster,databento,dev]'
	touch $@ .venv/installed

# TORCH= gives pip another version or source of PyTorch.
.venv/installed-networks: .venv/installed-dev
	$(PIP) --no-compile $(TORCH) --editable '.[networks]'
	touch $@
