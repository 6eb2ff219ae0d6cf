# Needs only Python 3.11+ and make, and keeps to what macOS's make 3.81 knows.

VENV := .venv
BIN := $(VENV)/bin
SOURCES := protocol storage broker cordwood
BUILD_INPUTS := pyproject.toml setup.py $(wildcard protocol/*/*.pyx protocol/*/*.pxi protocol/*/*.h)

NEW_ENOUGH := import sys; sys.exit(sys.version_info < (3, 11))
# The first that is new enough: macOS and older distributions keep an old one as python3.
PYTHON ?= $(shell for name in python3 python3.14 python3.13 python3.12 python3.11; do \
	$$name -c '$(NEW_ENOUGH)' 2>/dev/null && echo $$name && exit; done; echo python3)

PYTEST := $(BIN)/python -m pytest
# Which tests `make compat` runs on each broker, as pytest's marker expressions.
ON_KAFKA ?= not cordwood_only
ON_CORDWOOD ?=
KAFKA_TESTS ?= tests/blackbox tests/compat

.PHONY: help run demo cluster test lint format compat compat-cordwood compat-cluster compat-kafka soak bench bench-bucket bench-scaling clean bytecode
.NOTPARALLEL:

help: ## List these targets. ARGS="..." goes to the broker, pytest or the benchmark
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-16s %s\n", $$1, $$2 }' Makefile

run: $(VENV)/has-run bytecode ## Serve localhost:9092 from config/server.properties, and schemas on 8081
	@exec $(BIN)/cordwood serve config/server.properties \
		--override cordwood.registry.listener=127.0.0.1:8081 $(ARGS)

demo: $(VENV)/has-run bytecode ## Watch segments roll, expire and compact in the console
	@exec $(BIN)/cordwood demo $(ARGS)

cluster: $(VENV)/has-run bytecode ## Run etcd and three brokers, on localhost:9092 to 9094
	@exec $(BIN)/cordwood cluster local $(ARGS)

test: $(VENV)/has-test bytecode ## Run the tests that need only Python
	$(PYTEST) -n 2 tests --ignore=tests/compat --ignore=tests/soak $(ARGS)

lint: $(VENV)/has-dev ## Check style, types and layers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy --strict
	$(BIN)/lint-imports

format: $(VENV)/has-dev ## Fix what ruff can fix
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

compat: compat-cordwood compat-cluster compat-kafka ## Run all of the next three

compat-cordwood: $(VENV)/has-test bytecode ## Test with Java, Go, Node, kcat, pip and Docker
	$(PYTEST) tests/compat -m "$(ON_CORDWOOD)" $(ARGS)

compat-cluster: $(VENV)/has-test bytecode ## Run the black-box tests on three brokers
	$(PYTEST) tests/blackbox --broker=cluster $(ARGS)

compat-kafka: $(VENV)/has-test bytecode ## Check the tests themselves against Apache Kafka
	$(PYTEST) $(KAFKA_TESTS) --broker=kafka -m "$(ON_KAFKA)" $(ARGS)

soak: $(VENV)/has-test bytecode ## Run the long tests
	$(PYTEST) tests/soak $(ARGS)

bench: $(VENV)/has-test bytecode ## Measure cordwood beside Apache Kafka
	$(BIN)/python -m bench $(ARGS)

bench-scaling: $(VENV)/has-test bytecode ## Measure how cordwood's costs grow with its work
	$(BIN)/python -m bench.scaling $(ARGS)

bench-bucket: $(VENV)/has-test bytecode ## Measure backup and tiering, against MinIO
	$(BIN)/python -m bench.bucket $(ARGS)

clean: ## Remove the environment and what was built; keep data and downloads
	rm -rf $(VENV) build dist *.egg-info protocol/*/*.so

# Where PYTHONDONTWRITEBYTECODE is set, each start would otherwise compile every module.
bytecode: | $(VENV)/created
	@$(BIN)/python -m compileall -q $(SOURCES)

$(VENV)/created:
	@$(PYTHON) -c '$(NEW_ENOUGH)' 2>/dev/null || { \
		echo "cordwood needs Python 3.11 or newer, and '$(PYTHON)' is not: install one, or name it with make PYTHON=/path/to/python" >&2; \
		exit 1; }
	@$(PYTHON) -c 'import venv, ensurepip' 2>/dev/null || { \
		echo "cordwood needs Python's venv module, which '$(PYTHON)' lacks: on Debian and Ubuntu, apt install python3-venv" >&2; \
		exit 1; }
	$(PYTHON) -m venv $(VENV)
	@touch $@

# $(call install,TARGET,STAMPS). The old C modules go first, or a failed build would leave them in use.
define install
	@rm -f protocol/*/*.so
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '$(1)'
	@touch $(addprefix $(VENV)/has-,$(2))
endef

$(VENV)/has-run: $(BUILD_INPUTS) $(VENV)/created
	$(call install,.[all],run)

TEST_TARGET := .[all,test]
$(VENV)/has-test: $(BUILD_INPUTS) $(VENV)/created
	$(call install,$(TEST_TARGET),run test)

DEV_TARGET := .[all,test,dev]
$(VENV)/has-dev: $(BUILD_INPUTS) $(VENV)/created
	$(call install,$(DEV_TARGET),run test dev)
