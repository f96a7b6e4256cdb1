PYTHON ?= python3
BIN := .venv/bin
# Twice the two cores of CI, as a test in a lab waits about half of the time.
WORKERS ?= 4
# tests/shared_labs/plugin.py groups the tests by lab or by file, and puts the longest groups first.
PYTEST := $(BIN)/pytest -n $(WORKERS) --dist loadgroup --no-loadscope-reorder
INSTALL_PACKAGES = $(BIN)/pip install --quiet --disable-pip-version-check $(INSTALL_OPTIONS)
INSTALL = $(INSTALL_PACKAGES) --constraint constraints.txt --editable

export PATH := $(CURDIR)/$(BIN):$(PATH)
unexport PYTHONDONTWRITEBYTECODE  # the tests start Python hundreds of times

.PHONY: all dev demo rehearse-demo test test-slow test-soak test-upstream bench docs lint lint-python lint-yaml format generate collection execution-environment lock clean

all: .venv/.lab  ## Build the environment in .venv

dev: .venv/.dev  ## The same, with the development tools

# Python compiles the few modules that the demo imports, which is much quicker than compiling them all.
demo: INSTALL_OPTIONS := --no-compile
demo: .venv/.lab  ## Install the stack in a lab and prove it
	@$(BIN)/aliquot demo --report-dir reports/demo

rehearse-demo: .venv/.lab  ## Rehearse two upgrades in a lab, there and back
	@lab=$$(mktemp -d) && trap 'aliquot lab down --dir "$$lab"; rm -rf "$$lab"' EXIT && trap 'exit 130' INT TERM && \
	aliquot lab up --dir "$$lab" --pins 2026-08 --mode HamiCore >/dev/null && \
	aliquot rehearse -i "$$lab/inventory.yml" --cluster lab --to 2026-10 --mode NvFractions \
		--report-dir reports/to-2026-10 && \
	aliquot rehearse -i "$$lab/inventory.yml" --cluster lab --from 2026-10 --from-mode NvFractions \
		--to 2026-11 --mode NvFractions --report-dir reports/to-2026-11

test: .venv/.dev  ## The project's tests, less the slow ones
	$(PYTEST) -m "not slow and not soak"

test-slow: .venv/.dev  ## The tests in labs: the fault matrix, every mode change, upgrades, fleets
	$(PYTEST) -m slow

test-soak: .venv/.dev  ## Every pin set, killed runs, healthy runs beside tenants, rehearsals, clean installs
	$(PYTEST) -m soak

test-upstream: .venv/.dev  ## The rig, as root: make test-upstream UPSTREAM=<folder>
	UPSTREAM="$(UPSTREAM)" $(BIN)/pytest tests/rig tests/real_parts -rs

bench: .venv/.lab  ## Measure speed and memory, on an idle machine: make bench [ONLY=scale] [NODES=100,1000] [HELM_DIFF=<folder>]
	@$(BIN)/python -m benchmarks $(ONLY) $(if $(HELM_DIFF),--helm-diff "$(HELM_DIFF)")

docs: .venv/.dev  ## Build the manual as a site in build/manual/site; a broken link or anchor fails it
	$(BIN)/python -m tools.manual

lint: .venv/.dev
	@$(MAKE) --no-print-directory --jobs=2 lint-python lint-yaml

lint-python: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-yaml: .venv/.dev
	$(BIN)/ansible-lint --offline </dev/null
	"$$($(BIN)/python -m tools.helm_path)" lint --strict charts/gpu-tenancy
	"$$($(BIN)/python -m tools.helm_path)" lint --strict charts/gpu-pools --values charts/gpu-pools/example.yaml
	"$$($(BIN)/python -m tools.helm_path)" lint --strict charts/gpu-conformance --set sharingMode=NvFractions

format: .venv/.dev
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

generate: .venv/.dev  ## Rewrite the generated references, argument specs and chart schemas
	$(BIN)/python -m tools.generate
	$(BIN)/python -m tests.faults.page

collection: .venv/.lab  ## Build the collection's archive in dist/
	$(BIN)/ansible-galaxy collection build --force --output-path dist </dev/null

# It needs ansible-builder, and podman or docker. HELM must suit the image: Linux, and the same processor.
execution-environment: collection  ## Build the image aliquot-ee: make execution-environment [HELM=<file>]
	mkdir -p build
	cp dist/aliquot-gpu-$$($(BIN)/aliquot --version | cut -d' ' -f2).tar.gz build/collection.tar.gz
	install "$(or $(HELM),$$($(BIN)/python -m tools.helm_path))" build/helm
	ansible-builder build --context build/execution-environment --tag aliquot-ee $(BUILDER_OPTIONS)

lock:  ## Lock the dependencies anew; needs uv
	uv pip compile --universal --python-version 3.11 --no-header --no-annotate --all-extras pyproject.toml -o constraints.txt

clean:
	rm -rf .venv build dist reports

# The pip that comes with Python 3.11 takes twice as long to read the index's pages.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "aliquot needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	@$(INSTALL_PACKAGES) pip==26.3.1

.venv/.lab: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing aliquot and its dependencies in .venv"
	@$(INSTALL) '.[lab]'
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing aliquot and its development tools in .venv"
	@$(INSTALL) '.[lab,dev]'
	@touch $@ .venv/.lab
