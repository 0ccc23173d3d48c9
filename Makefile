# Each target sets up the environment that it needs, from Python and make alone.
PYTHON ?= python3
EXTRAS = langgraph,pydantic-ai,openai-agents,mcp,otel,postgres,temporal

install_demo = -e .
install_test = -e . --group test
install_full = -e '.[$(EXTRAS)]' --group integration --group lint
install_bench = -e '.[postgres]' --group bench

.PHONY: demo test test-integration lint soak bench
.PRECIOUS: .venv-%/ready

demo: .venv-demo/ready
	@.venv-demo/bin/python specs/examples/demo/demo.py

test: .venv-test/ready
	.venv-test/bin/pytest -q -n auto --cov

# Also needs Graphviz, Chromium, Node, PostgreSQL and Temporal's CLI: .ci/run installs them.
test-integration: .venv-full/ready
	.venv-full/bin/pytest -q -n 2 --dist loadfile tests/integration

lint: .venv-full/ready
	.venv-full/bin/ruff check .
	.venv-full/bin/ruff format --check .
	.venv-full/bin/mypy --strict fsm adapters

soak: .venv-test/ready
	.venv-test/bin/python tests/faults/soak.py --kills 1000

bench: .venv-bench/ready
	.venv-bench/bin/python -m bench

.venv-%/ready: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet 'pip>=25.1'
	$(@D)/bin/python -m pip install --quiet $(install_$*)
	@touch $@
