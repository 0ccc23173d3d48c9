# Each target sets up the environment that it needs, from Python and make alone.
PYTHON ?= python3
NEWEST_PYTHON ?= python3.15
EXTRAS = console,langgraph,pydantic-ai,openai-agents,mcp,notify,otel,postgres,temporal

install_demo = -e .
install_test = -e . --group test
install_full = -e '.[$(EXTRAS)]' --group integration --group lint
install_bench = -e '.[postgres,pydantic-ai]' --group bench
install_model = --group model
install_uv = uv

# What pytest is given. `tests` alone leaves out tests/integration.
QUICK = -q -n auto -m 'not slow'
INTEGRATION = -q -n 2 --dist loadfile -m 'not slow' tests/integration
EACH_EXTRA = -q -n 2 --dist loadfile $(addprefix tests/integration/, \
	console/test_http.py frameworks mcp notify otel postgres/test_runs.py temporal/test_runs.py)

.PHONY: demo test test-slow test-integration coverage test-lowest test-newest lint soak trials bench
.PHONY: test-model
.PRECIOUS: .venv-%/ready

demo: .venv-demo/ready
	@.venv-demo/bin/python specs/examples/demo/demo.py

test: .venv-test/ready
	.venv-test/bin/pytest $(QUICK)

# The exhaustive cases, of which `make test` has a part.
test-slow: .venv-full/ready
	.venv-full/bin/pytest -q -n auto -m slow
	.venv-full/bin/pytest -q -n auto -m slow tests/integration

# The next four need some or all of Graphviz, Chromium, Node, PostgreSQL, PgBouncer and Temporal's
# CLI: .ci/run installs them.
test-integration: .venv-full/ready
	.venv-full/bin/pytest $(INTEGRATION)

# `test` and `test-integration`, traced with their subprocesses. The floor is in pyproject.toml.
coverage: .venv-full/ready
	.venv-full/bin/coverage erase
	.venv-full/bin/coverage run -m pytest $(QUICK)
	.venv-full/bin/coverage run -m pytest $(INTEGRATION)
	.venv-full/bin/coverage combine --quiet
	.venv-full/bin/coverage report

# The lowest versions that pyproject.toml allows: alone, then with the extras, which lift a few.
test-lowest: .venv-uv/ready
	$(call install_lowest,.venv-lowest,,test)
	.venv-lowest/bin/pytest $(QUICK)
	$(call install_lowest,.venv-lowest-extras,--all-extras,integration)
	.venv-lowest-extras/bin/pytest $(EACH_EXTRA)

test-newest: .venv-uv/ready
	$(UV) venv --clear --python $(NEWEST_PYTHON) .venv-newest
	$(UV) pip install --python .venv-newest -e '.[$(EXTRAS)]' --group integration
	.venv-newest/bin/python --version
	.venv-newest/bin/pytest $(QUICK)
	.venv-newest/bin/pytest $(EACH_EXTRA)

# The extraction example, on an installed copy of the package. It downloads two small models.
test-model: .venv-model/ready
	rm -rf build
	.venv-model/bin/python -m pip install --quiet .
	.venv-model/bin/pytest -q tests/integration/real_model

lint: .venv-full/ready
	.venv-full/bin/ruff check .
	.venv-full/bin/ruff format --check .
	.venv-full/bin/mypy --strict fsm adapters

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

.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet 'pip>=25.1'
	$(@D)/bin/python -m pip install --quiet $(install_$*)
	@touch $@

UV = .venv-uv/bin/uv --quiet --no-python-downloads

# Takes a folder, options for the extras, and a group. The group's tools stay at their newest.
define install_lowest
$(UV) venv --clear --python $(PYTHON) $1
$(UV) pip compile --python $1 --resolution lowest-direct $2 pyproject.toml --output-file $1/pins.txt
$(UV) pip install --python $1 --requirements $1/pins.txt -e . --group $3
endef
