PYTHON := .venv/bin/python
UV := $(PYTHON) -m uv

.PHONY: demo test test-lowest lint docs notebooks benchmark

demo: .venv/.core
	$(PYTHON) -m mixtab.demo

test: .venv/.dev
	$(PYTHON) -m pytest -n auto --maxprocesses 4 --dist loadfile

# The quick tests that lean most on other libraries, with each dependency at its lower bound.
LOWEST_TESTS := tests/data/test_files.py tests/data/test_labelled_files.py tests/data/test_workbooks.py \
	tests/storage/test_earlier_formats.py tests/test_lowest_versions.py

test-lowest: .venv/.lowest
	.venv/lowest/bin/python -m pytest $(LOWEST_TESTS)

lint: .venv/.dev
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	.venv/bin/lint-imports

docs: .venv/.dev
	$(PYTHON) -m sphinx --quiet --fail-on-warning --fresh-env docs docs/_build

notebooks: .venv/.dev
	$(PYTHON) tests/notebook_runner.py notebooks/*.ipynb

benchmark: .venv/.benchmark
	$(PYTHON) -m benchmarks
	$(PYTHON) -m benchmarks.studies

$(PYTHON):
	sh scripts/make-venv.sh .venv

.venv/.core: pyproject.toml | $(PYTHON)
	$(PYTHON) -m pip install --quiet --editable .
	touch $@

.venv/.dev .venv/.benchmark: .venv/.%: pyproject.toml | $(PYTHON)
	$(PYTHON) -m pip install --quiet --editable ".[$*]"
	touch $@ .venv/.core

# Test tools have no lower bounds, so they come afterwards.
.venv/.lowest: .venv/.dev
	$(UV) venv --quiet --clear --python $(PYTHON) .venv/lowest
	$(UV) pip install --quiet --python .venv/lowest --resolution lowest-direct --editable . -r pyproject.toml --extra dask
	$(UV) pip install --quiet --python .venv/lowest duckdb hypothesis odfpy polars pytest xlwt
	touch $@
