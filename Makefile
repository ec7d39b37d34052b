PYTHON ?= python3
PREFIX ?= $(HOME)/.local

CLAUDE_CODE := @anthropic-ai/claude-code@2.1.361
OLD_CLAUDE_CODE := @anthropic-ai/claude-code@2.1.295
OTHER_CLIENTS := @openai/codex@0.182.0 @google/gemini-cli@0.72.0 @github/copilot@1.0.102 opencode-ai@1.19.6
BIN := .venv/bin
APP := $(PREFIX)/share/harnessd/venv

# Tests run only the clients named here, never one found on PATH.
export HARNESSD_TEST_CLAUDE ?= $(wildcard .clients/node_modules/.bin/claude)
export HARNESSD_TEST_OLD_CLAUDE ?= $(wildcard .clients/old/node_modules/.bin/claude)
# The upgrade test runs the previous release on this interpreter.
export HARNESSD_TEST_OLD_PYTHON ?= \
	$(shell python3.14 -c 'import sys; print(sys.executable)' 2>/dev/null)

PYTHON_VERSION = $(word 2,$(shell "$(PYTHON)" --version 2>&1 | grep '^Python '))
NODE_VERSION = $(shell node -p process.versions.node 2>/dev/null)
IS_SUPPORTED_PYTHON := -c 'import sys; sys.exit(sys.version_info < (3, 15))'

# npm runs only the install scripts that package.json allows. Two clients need theirs, to link
# their executables; the native modules are optional.
ALLOWED_SCRIPTS := "@anthropic-ai/claude-code": true, "opencode-ai": true, \
	"@github/keytar": false, "node-pty": false

# Arguments: the directory and the packages.
define install_clients
mkdir -p $(1)
echo '{"allowScripts": {$(ALLOWED_SCRIPTS)}}' >$(1)/package.json
npm install --prefix $(1) --no-audit --no-fund --save-exact $(2)
endef

.PHONY: help install test test-hosts demo bench stress docs lint clients check-python check-node

help:
	@echo 'make install [PROJECT=path]  install the harnessd command, and guard that project'
	@echo 'make demo                    show real decisions in a scratch project'
	@echo 'make test [ARGS=...]         run the tests'
	@echo 'make clients                 fetch the real Claude Code client for the tests (needs npm)'
	@echo 'make test-hosts              fetch the real Codex, Gemini, Copilot and opencode clients, and test in them'
	@echo 'make bench [ARGS=name]       run the benchmarks'
	@echo 'make stress                  run the load test and the fuzzers at full length'
	@echo 'make docs                    fill the reference tables of the manual from the code'
	@echo 'make lint                    run ruff, mypy and import-linter'

install: check-python
	"$(PYTHON)" scripts/install.py "$(APP)"
	mkdir -p "$(PREFIX)/bin"
	ln -sf "$(APP)/bin/harnessd" "$(PREFIX)/bin/harnessd"
	@case ":$$PATH:" in *":$(PREFIX)/bin:"*) ;; *) echo 'Add $(PREFIX)/bin to your PATH to run harnessd by name.' ;; esac
	$(if $(PROJECT),"$(APP)/bin/harnessd" install -- "$$PROJECT",@echo 'Now run `harnessd install` in a project.')

test: .venv/.test
	$(BIN)/pytest --numprocesses auto --dist loadfile $(ARGS)

test-hosts: .venv/.test check-node
	$(call install_clients,.clients/hosts,$(OTHER_CLIENTS))
	HARNESSD_TEST_CLIENTS=.clients/hosts/node_modules/.bin $(BIN)/pytest tests/e2e/test_*other_hosts.py $(ARGS)

demo: .venv/.test
	@$(BIN)/python -m scripts.demo

bench: .venv/.test
	@$(BIN)/python -m benchmarks $(ARGS)

stress: .venv/.test
	HARNESSD_STRESS_CALLS=100000 $(BIN)/pytest --capture=no tests/stress tests/daemon tests/shims tests/trail $(ARGS)

docs: .venv/.test
	$(BIN)/python -m scripts.generate_docs

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

clients: check-node
	$(call install_clients,.clients,$(CLAUDE_CODE))
	$(call install_clients,.clients/old,$(OLD_CLAUDE_CODE))

check-python:
	@: $(if $(shell "$(PYTHON)" $(IS_SUPPORTED_PYTHON) 2>/dev/null && echo yes),,$(error \
		harnessd needs Python 3.15 or later, but $(PYTHON) is $(or $(PYTHON_VERSION),not runnable). \
		Run make with PYTHON=python3.15))

check-node:
	@: $(if $(shell test "$(basename $(basename $(NODE_VERSION)))" -ge 26 2>/dev/null && echo yes),, \
		$(error The clients need Node.js 26 or later, but node is $(or $(NODE_VERSION),not runnable)))

# Importing pip fails if the base interpreter was upgraded underneath the environment.
.venv/pyvenv.cfg: check-python
	@{ $(BIN)/python $(IS_SUPPORTED_PYTHON) && $(BIN)/python -c 'import pip'; } 2>/dev/null || \
		"$(PYTHON)" -m venv --clear .venv

.venv/.test .venv/.lint: .venv/.%: pyproject.toml .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@packages=$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])') && \
		cp tests/support/deprecations.py "$$packages/_deprecations.py" && \
		echo _deprecations:raise_on_deprecation >"$$packages/_deprecations.start"
	@touch $@
