PYTHON := .venv/bin/python

.PHONY: demo test lint notebooks benchmark

demo: .venv/.core
	$(PYTHON) -m mixtab.demo

test: .venv/.dev
	$(PYTHON) -m pytest -n auto --maxprocesses 4 --dist loadfile

lint: .venv/.dev
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy
	.venv/bin/lint-imports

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
