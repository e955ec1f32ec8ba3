PYTHON ?= python3
BIN := .venv/bin
# pip compiles no bytecode here, so the first import must keep it for the many processes of the tests.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test lint pytest

demo: .venv/installed
	$(BIN)/cmdjax demo -o cmdjax-demo --overwrite

docs: .venv/installed
	$(BIN)/mkdocs serve

# mypy takes a minute of one core.
test: .venv/installed
	$(MAKE) --jobs 2 --no-print-directory lint pytest

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mkdocs build --strict --quiet

pytest: .venv/installed
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --no-compile -c constraints.txt -e '.[test]'
	touch $@
