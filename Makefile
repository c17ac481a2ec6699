PYTHON ?= python3
VENV ?= .venv
JOBS ?= auto
BIN := $(VENV)/bin

.PHONY: demo agent orders signups docs stubs test unit lint matrix floors edits deploys chaos soak bench

demo: $(VENV)/.installed
	$(BIN)/python -m examples.billing.demo $(ARGS)

agent: $(VENV)/.examples
	$(BIN)/python -m examples.agent

orders: $(VENV)/.examples
	$(BIN)/python -m examples.orders $(ARGS)

signups: $(VENV)/.examples
	$(BIN)/python -m examples.signups $(ARGS)

docs: $(VENV)/.docs
	$(BIN)/mkdocs build $(ARGS)

stubs: $(VENV)/.dev
	$(BIN)/python -m tests.sync_stub

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses=$(JOBS) --dist=worksteal $(ARGS)

unit: $(VENV)/.dev
	$(BIN)/pytest tests/unit $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

matrix: $(VENV)/.dev
	$(BIN)/python -m tests.matrix $(ARGS)

floors: $(VENV)/.installed
	$(BIN)/python -m tests.floors $(ARGS)

edits: $(VENV)/.dev
	$(BIN)/python -m tests.edits $(ARGS)

deploys: $(VENV)/.dev
	$(BIN)/python -m tests.deploys $(ARGS)

chaos: $(VENV)/.dev
	$(BIN)/python -m tests.chaos $(ARGS)

soak: $(VENV)/.dev
	$(BIN)/python -m tests.chaos.soak $(ARGS)

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(ARGS)

$(VENV)/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Forkflow needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet 'pip>=25.1'
	$(BIN)/pip install --quiet --editable '.[dashboard,local,otel]'
	@touch $@

$(VENV)/.dev $(VENV)/.docs $(VENV)/.bench $(VENV)/.examples: $(VENV)/.%: $(VENV)/.installed
	$(BIN)/pip install --quiet --group $*
	@touch $@
