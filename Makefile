# Each target sets up the environment that it needs, from Python and make alone.
PYTHON ?= python3
# From Python 3.14 on, coverage uses sys.monitoring, which costs little.
COVERAGE_PYTHON ?= $(PYTHON)
# Slow and integration tests often wait for a process, so they get two workers a core.
WORKERS ?= $(shell $(PYTHON) -c 'import os; print(min(2 * os.cpu_count(), 8))')

EXTRAS = wrap,console,langgraph,pydantic-ai,openai-agents,mcp,notify,otel,postgres,temporal
UV = .venv-uv/bin/uv --quiet --no-python-downloads

# What pytest is given. `tests` alone leaves out tests/integration, whose files share fixtures.
QUICK = -q -n auto --dist worksteal -m 'not slow'
PROOF = tests/proof/test_exploration.py
PLAIN = -q -n $(WORKERS) --dist worksteal --ignore $(PROOF)
INTEGRATION = -q -n $(WORKERS) --dist loadfile --no-loadscope-reorder

# The tests that reach each dependency, and each extra.
EACH_DEPENDENCY = $(addprefix tests/, checks cli diagrams files reports stores values \
	scenarios/test_scenarios.py test_format.py test_recorded_stores.py)
EACH_EXTRA = $(addprefix tests/integration/, \
	console/test_http.py frameworks mcp notify otel postgres/test_runs.py temporal/test_runs.py \
	wrap/test_steps.py) \
	--ignore tests/integration/frameworks/test_killed_agents.py

.PHONY: demo test test-slow test-proof test-integration coverage test-lowest test-no-adapter \
	test-model lint soak trials bench
.PRECIOUS: .venv-%/ready

demo: .venv-demo/ready
	@.venv-demo/bin/python specs/examples/demo/demo.py

test: .venv-test/ready
	.venv-test/bin/pytest $(QUICK)

test-slow: .venv-full/ready
	.venv-full/bin/pytest $(PLAIN) -m slow

# In one process, where the test of all the workflows together reuses the search of each.
test-proof: .venv-test/ready
	.venv-test/bin/pytest -q $(PROOF)

# The next three need some or all of Graphviz, Chromium, Node, PostgreSQL, PgBouncer and Temporal's
# CLI: .ci/run installs them.
test-integration: .venv-full/ready
	.venv-full/bin/pytest $(INTEGRATION) tests/integration

# The quick, slow and integration tests, with their subprocesses. The floor is in pyproject.toml.
coverage: .venv-coverage/ready
	.venv-coverage/bin/python --version
	.venv-coverage/bin/pytest $(PLAIN) --cov --cov-report= --cov-fail-under=0
	.venv-coverage/bin/pytest $(INTEGRATION) --cov --cov-append tests/integration

# The lowest versions that pyproject.toml allows: alone, then with the extras, which lift a few.
test-lowest: .venv-lowest/ready .venv-lowest-extras/ready
	.venv-lowest/bin/pytest $(QUICK) $(EACH_DEPENDENCY)
	.venv-lowest-extras/bin/pytest $(INTEGRATION) -n 2 -m 'not slow' $(EACH_EXTRA)

# Frameworks that have no adapter, through `wrap` alone.
test-no-adapter: .venv-no-adapter/ready
	.venv-no-adapter/bin/pytest -q tests/integration/no_adapter

# The extraction example, on an installed copy of the package. It downloads two small models.
test-model: .venv-model/installed
	.venv-model/bin/pytest -q tests/integration/real_model

lint: .venv-lint/ready
	.venv-lint/bin/ruff check .
	.venv-lint/bin/ruff format --check .
	.venv-lint/bin/mypy --strict fsm adapters

soak: .venv-test/ready
	.venv-test/bin/python tests/faults/soak.py --kills 1000

# On a copy of the package that is installed as a user's is, and not on the checkout.
trials: .venv-uv/ready
	rm -rf build
	$(UV) venv --clear --python $(PYTHON) .venv-trials
	$(UV) pip install --python .venv-trials --compile-bytecode --reinstall-package recovery-fsm .
	.venv-trials/bin/python tests/faults/trials.py --trials $(or $(TRIALS),200)

bench: .venv-bench/ready
	.venv-bench/bin/python -m bench
	.venv-bench/bin/python -m bench.recovery

# --- Environments that pip makes, as a user's are

install_demo = -e .
install_test = -e . --group test
install_full = -e '.[$(EXTRAS)]' --group integration --group lint
install_bench = -e '.[postgres,pydantic-ai]' --group bench
install_model = --group model
install_uv = uv

.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet 'pip>=25.1'
	$(@D)/bin/python -m pip install --quiet $(install_$*)
	@touch $@

.venv-model/installed: .venv-model/ready $(shell find fsm adapters -type f ! -name '*.pyc')
	rm -rf build
	$(@D)/bin/python -m pip install --quiet .
	@touch $@

# --- Environments that uv makes: it is faster, and can resolve the lowest versions

.venv-lint/ready: pyproject.toml .venv-uv/ready
	$(UV) venv --clear --python $(PYTHON) $(@D)
	$(UV) pip install --python $(@D) $(install_full)
	@touch $@

.venv-coverage/ready: pyproject.toml .venv-uv/ready
	$(UV) venv --clear --python $(COVERAGE_PYTHON) $(@D)
	$(UV) pip install --python $(@D) --compile-bytecode -e '.[$(EXTRAS)]' --group integration
	@touch $@

.venv-no-adapter/ready: pyproject.toml .venv-uv/ready
	$(UV) venv --clear --python $(PYTHON) $(@D)
	$(UV) pip install --python $(@D) -e '.[wrap]' --group no-adapter
	@touch $@

# Takes options for the extras, and a group. Only our own dependencies are pinned.
define install_lowest
$(UV) venv --clear --python $(PYTHON) $(@D)
$(UV) pip compile --python $(@D) --resolution lowest-direct $1 pyproject.toml -o $(@D)/all.txt \
	--annotation-style line --no-header
grep pyproject.toml $(@D)/all.txt > $(@D)/pins.txt
$(UV) pip install --python $(@D) --compile-bytecode -r $(@D)/pins.txt -e . --group $2
@touch $@
endef

.venv-lowest/ready: pyproject.toml .venv-uv/ready
	$(call install_lowest,,test)

.venv-lowest-extras/ready: pyproject.toml .venv-uv/ready
	$(call install_lowest,--all-extras,integration)
