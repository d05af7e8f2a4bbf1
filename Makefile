PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-newest test-node lint format dashboards pins bench chaos mutate focus lint-workflows dist

demo: .venv/installed-runtime ## Serve the sample fleet on 127.0.0.1:8080
	$(BIN)/hypershift-exporter serve --demo

test: .venv/installed-dev ## Run every test, on real servers
	$(BIN)/python -m tests.support.programs
	$(BIN)/python -m compileall -q exporter  # even under PYTHONDONTWRITEBYTECODE: the tests start it very often
	$(BIN)/pytest -n 4 --dist loadfile --no-loadscope-reorder --durations 15

TESTS ?= tests/unit
test-newest: .venv/installed-dev ## Run the unit tests on the newest Python; TESTS=tests/unit/cli
	$(BIN)/python -m tests.newest_python $(TESTS)

test-node: .venv/installed-dev ## Build the image and run the chart on a real kubelet (needs root); ARGS='-k upgrade'
	$(BIN)/python -m tests.node.sandbox $(ARGS)

lint: .venv/installed-dev ## Check style, types and layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-workflows: .venv/installed-dev ## Check .github/workflows with actionlint
	PATH="$$($(BIN)/python -m tests.support.programs actionlint=1.7.12 shellcheck=0.11.0):$$PATH" actionlint

format: .venv/installed-dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

BENCH ?= peer fleet
bench: .venv/installed-dev ## Run benchmarks (Linux); BENCH='soak shards' picks others of docs/performance.md
	for name in $(BENCH); do $(BIN)/python -m tests.bench.$$name $(ARGS) || exit; done

chaos: .venv/installed-dev ## Inject 200 faults (about 15 minutes); ARGS='--faults 24 --seed 2'
	$(BIN)/python -m tests.chaos.run $(ARGS)

mutate: .venv/installed-dev ## List changes to the rules that no test notices; ARGS=FILE
	$(BIN)/python -m tests.mutation.run $(ARGS)

dashboards: .venv/installed-dev ## Write dashboards/*.json from dashboards/generator
	$(BIN)/python -m dashboards.generator

focus: .venv/installed-dev ## Check the FOCUS export with the official validator
	$(BIN)/python -m tests.focus.check

dist: .venv/installed-dev ## Build the wheel and the chart of a release; TAG=v1.2.3
	$(BIN)/python -m scripts.build_release "$$TAG"

PIN := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate pyproject.toml --all-extras
pins: ## Pin versions anew (needs uv)
	$(PIN) --group dev -o requirements/dev.txt
	$(PIN) -c requirements/dev.txt -o requirements/runtime.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: requirements/%.txt pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -r $< -e .
	touch $@
