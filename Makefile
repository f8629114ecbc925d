PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check

# The shell reads these from its environment, so a value is never parsed as a command.
export MODELS TASKS TRIALS NAME MODE ITEMS
SELECTION = $(if $(MODELS),--models "$$MODELS") $(if $(TASKS),--tasks "$$TASKS") $(if $(TRIALS),--trials "$$TRIALS")

.PHONY: install dev eval experiment test test-quick test-agents test-examples test-cluster prove-cluster lint check bench bench-scale local-model lock

install: $(BIN)/conch-eval

dev: .venv/dev

$(BIN)/conch-eval: pyproject.toml
	@echo "Installing conch-eval into .venv"
	@$(PYTHON) -m venv .venv
	@$(PIP) --editable .
	@touch $@

.venv/dev: $(BIN)/conch-eval images/cell.txt images/claude-code.txt
	@echo "Installing the test tools and the cell's libraries"
	@$(PIP) --no-compile --requirement images/cell.txt --requirement images/claude-code.txt
	@$(PIP) --editable '.[dev]'
	@touch $@

eval: install
	@$(BIN)/conch-eval run $(SELECTION) $(ARGS)

experiment: install
	@$(BIN)/conch-eval experiment $(if $(NAME),"$$NAME") $(SELECTION) \
		$(if $(MODE),--mode "$$MODE") $(if $(ITEMS),--items "$$ITEMS") $(ARGS)

test: dev
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -rfEs $(ARGS)

test-quick: dev
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -rfE -m 'not (container or example or slow)' $(ARGS)

test-agents: dev
	$(BIN)/pytest tests/agents/libraries_check.py $(ARGS)

test-examples: dev
	$(BIN)/pytest -m example $(ARGS)

test-cluster: dev
	$(BIN)/pytest -rfEs tests/sandbox/kubernetes/test_on_a_cluster.py $(ARGS)

prove-cluster: dev
	$(BIN)/pytest -rfEs tests/sandbox/kubernetes/proofs.py $(ARGS)

lint: dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=. $(BIN)/lint-imports
	$(BIN)/zizmor --offline --quiet .github/workflows starter/.github/workflows

check: lint test

bench: install
	@$(BIN)/python -m bench $(ARGS)

bench-scale: dev
	@$(BIN)/python -m bench --only controller reports waiting scale $(ARGS)

local-model: install
	@scripts/local-model $(ARGS)

lock: install
	@$(PIP) uv
	cd images && for input in *.in; do \
		../$(BIN)/uv pip compile --quiet --generate-hashes --no-header --no-annotate \
			--python-version 3.11 --python-platform linux $$input --output-file $${input%.in}.txt || exit; \
	done
