# Each target does its own set-up: scripts/setup installs what is missing, and says what that is.
export VENV ?= .venv
BIN := $(VENV)/bin
# Many container images set this. The tests start rdmacheck hundreds of times, and each start would compile it anew.
unexport PYTHONDONTWRITEBYTECODE
# Lab tests spend most of their time waiting, so more workers than cores pays. Files run in the order given: with the
# quick unit tests last, no worker is left with a long file while the others stand idle.
PYTEST := $(BIN)/pytest --numprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-kernel test-kernel-shared test-kernel-own
.PHONY: test-fleets test-container test-browser test-versions lint benchmarks clean

demo: ## Start three nodes, provision them, validate them and take them down. ARGS go to `rdmacheck demo`.
	@scripts/setup lab $(if $(findstring vm,$(ARGS)),kernel) $(if $(findstring container,$(ARGS)),container) \
		$(if $(findstring ibsim,$(ARGS)),ibsim)
	@$(BIN)/rdmacheck demo $(ARGS)

test: ## Unit tests, and tests on the namespace lab.
	@scripts/setup --dev lab test ibsim
	$(PYTEST) tests/lab tests/unit $(ARGS)

test-kernel: ## The same roles and checks on real kernels, in QEMU.
	@scripts/setup --dev lab test kernel
	$(BIN)/pytest tests/kernel $(ARGS)

# The two halves of test-kernel, for running side by side.
test-kernel-shared:
	@$(MAKE) --no-print-directory test-kernel ARGS='-m "not own_guests"'

test-kernel-own:
	@$(MAKE) --no-print-directory test-kernel ARGS='-m own_guests'

test-fleets: ## Every way of reaching hosts, held to the same results; and Slurm, on a real one.
	@scripts/setup --dev lab test slurm
	$(BIN)/pytest tests/fleets $(ARGS)

test-container: ## The container lab.
	@scripts/setup --dev lab container
	$(BIN)/pytest tests/container $(ARGS)

test-browser: ## The HTML report in Chromium.
	@scripts/setup --dev lab browser
	$(BIN)/pytest tests/browser $(ARGS)

test-versions: ## The oldest and newest ansible-core, ansible-test sanity, and nodes on Python 3.8.
	@scripts/setup --dev lab test ibsim
	scripts/test-versions

lint:
	@scripts/setup --dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/ansible-lint

benchmarks: ## Wants a quiet machine. Runs them all, and fails if any misses its target.
	@scripts/setup --dev lab ibsim
	status=0; for benchmark in benchmarks/*.py; do $(BIN)/python $$benchmark || status=1; done; exit $$status

clean:
	rm -rf .venv* .ansible .import_linter_cache .mypy_cache .pytest_cache .ruff_cache build dist
