NAME := $(shell sed -n 's/^duckdb_extension_load.//p' extension_config.cmake)
VERSION := $(shell sed -n 's/ *EXTENSION_VERSION *//p' extension_config.cmake)
TARGET := $(or $(CARGO_TARGET_DIR),target)/release
LIBRARY := $(TARGET)/lib$(NAME).$(if $(filter Darwin,$(shell uname)),dylib,so)
EXTENSION := build/release/$(NAME).duckdb_extension
PYTHON ?= python3
VENV := .venv/bin
DUCKLAKE := .venv/lib/python*/site-packages/duckdb_extension_ducklake/extensions/v*/ducklake.duckdb_extension
EXTENSION_DIRECTORY ?= $(HOME)/.duckdb/extensions
PACKAGE_DIRECTORY ?= build/package
FUZZ_TARGETS ?= $(basename $(notdir $(wildcard fuzz/targets/*.rs)))
FUZZ_SECONDS ?= 300
FUZZ_DIRECTORY ?= $(CURDIR)/build/fuzz

.PHONY: help release demo test conformance fuzz bench lint docs install package clean
.PHONY: configure configure_ci test_release set_duckdb_repository set_duckdb_version set_duckdb_tag

help: ## List the targets
	@sed -n 's/^\([a-z_]*\):.*## \(.*\)/\1\t\2/p' $(MAKEFILE_LIST) | expand -t 14

release: ## Build build/release/rocklake_doctor.duckdb_extension
	cargo build --release --locked --workspace
	$(PYTHON) scripts/append_footer.py $(LIBRARY) $(EXTENSION) --version $(VERSION) $(DUCKDB_PLATFORM:%=--platform %)
	mkdir -p build/release/extension/$(NAME)
	ln -f $(EXTENSION) build/release/extension/$(NAME)/
	install $(TARGET)/lake build/release/lake

demo: release .venv/demo.installed ## Diagnose a small damaged lake of each kind in the DuckDB shell
	rm -rf build/demo
	build/release/lake demo build/demo
	$(VENV)/duckdb -unsigned -bail -f sql/demo.sql
	$(VENV)/duckdb -unsigned -bail -cmd "LOAD '$$(echo $(DUCKLAKE))'" -f sql/demo_ducklake.sql

test: release .venv/test.installed .venv/versions.installed .venv/client.installed ## Run every test
	cargo test --release --locked --workspace
	$(VENV)/pytest --numprocesses 4

conformance: release .venv/test.installed .venv/client.installed ## Let real clients judge the verdicts (see docs/conformance.md)
	$(VENV)/python test/e2e/conformance.py $(CONFORMANCE_FLAGS)

fuzz: release .venv/test.installed ## Fuzz each parser for FUZZ_SECONDS under a memory cap (needs cargo-fuzz)
	fuzz/run "$(FUZZ_DIRECTORY)" $(FUZZ_SECONDS) $(FUZZ_TARGETS)

bench: release .venv/test.installed ## Measure speed and memory (see bench/README.md)
	$(VENV)/python bench/run.py $(BENCH_FLAGS)

lint: .venv/test.installed ## Check formatting, lints and types
	cargo fmt --all --check
	cargo clippy --release --locked --workspace --all-targets -- -D warnings
	rustfmt --check --edition 2024 fuzz/src/*.rs fuzz/targets/*.rs
	$(VENV)/ruff format --check
	$(VENV)/ruff check
	$(VENV)/mypy

docs: release .venv/test.installed ## Rewrite the generated pages in docs/
	$(VENV)/python scripts/generate_docs.py $(EXTENSION) docs
	$(VENV)/python scripts/describe_functions.py $(EXTENSION) > docs/function_descriptions.csv

install: release ## Install for this user, so that LOAD rocklake_doctor works in duckdb -unsigned
	$(PYTHON) scripts/distribute.py install $(EXTENSION) "$(EXTENSION_DIRECTORY)" $(DUCKDB_VERSIONS)

package: release .venv/package.installed ## Write an extension repository and a Python wheel to build/package
	$(PYTHON) scripts/distribute.py repository $(EXTENSION) "$(PACKAGE_DIRECTORY)/repository" $(DUCKDB_VERSIONS)
	ROCKLAKE_DOCTOR_EXTENSION=$(EXTENSION) $(VENV)/python -m hatchling build -t wheel -d "$(PACKAGE_DIRECTORY)"

clean: ## Remove everything that was built or installed
	rm -rf build target .venv

# What duckdb/community-extensions calls. The stable C API needs no DuckDB source, so there is nothing to configure.
configure configure_ci set_duckdb_repository set_duckdb_version set_duckdb_tag:

# Its Linux jobs build in a container that skips the tests, and then test outside it.
test_release:
ifneq ($(LINUX_CI_IN_DOCKER),1)
	$(MAKE) .venv/test.installed
	$(VENV)/pytest test/e2e/test_sqllogic.py
endif

.venv/versions.installed: requirements/versions.txt | .venv/test.installed
	for pin in $$(grep -v '^#' $<); do \
	    $(VENV)/pip install --quiet --upgrade --no-deps --target .venv/versions/$$(echo $$pin | sed s/==/-/) $$pin || exit; \
	done
	touch $@

.venv/client.installed: requirements/client.txt | .venv/test.installed
	$(VENV)/pip install --quiet --upgrade --target .venv/client --requirement $<
	touch $@

.venv/test.installed: requirements/package.txt requirements/demo.txt

.venv/%.installed: requirements/%.txt requirements/shell.txt
	test -x $(VENV)/pip || $(PYTHON) -m venv .venv
	$(VENV)/pip install --quiet --requirement $<
	touch $@
