NAME := $(shell sed -n 's/^duckdb_extension_load(\([a-z_]*\).*/\1/p' extension_config.cmake)
VERSION := $(shell sed -n 's/ *EXTENSION_VERSION *//p' extension_config.cmake)
TARGET := $(or $(CARGO_TARGET_DIR),target)/release
LIBRARY := $(TARGET)/lib$(NAME).$(if $(filter Darwin,$(shell uname)),dylib,so)
EXTENSION := build/release/$(NAME).duckdb_extension
PYTHON ?= python3
VENV := .venv/bin

.PHONY: help release demo test bench lint docs clean

help: ## List the targets
	@sed -n 's/^\([a-z_]*\):.*## \(.*\)/\1\t\2/p' $(MAKEFILE_LIST) | expand -t 14

release: ## Build build/release/rocklake_doctor.duckdb_extension
	cargo build --release --locked
	$(PYTHON) scripts/append_footer.py $(LIBRARY) $(EXTENSION) --version $(VERSION)
	install $(TARGET)/lake build/release/lake

demo: release .venv/shell.installed ## Diagnose a small damaged lake in the DuckDB shell
	rm -rf build/demo
	build/release/lake demo build/demo
	$(VENV)/duckdb -unsigned -bail -f sql/demo.sql

test: release .venv/test.installed ## Run every test
	cargo test --release --locked
	$(VENV)/pytest

bench: release .venv/test.installed ## Measure speed and memory (see docs/performance.md)
	$(VENV)/python bench/run.py $(BENCH_FLAGS)

lint: .venv/test.installed ## Check formatting, lints and types
	cargo fmt --check
	cargo clippy --release --locked --all-targets -- -D warnings
	$(VENV)/ruff format --check
	$(VENV)/ruff check
	$(VENV)/mypy

docs: release .venv/test.installed ## Rewrite the generated pages in docs/
	$(VENV)/python scripts/generate_docs.py

clean: ## Remove everything that was built or installed
	rm -rf build target .venv

.venv/%.installed: requirements/%.txt requirements/shell.txt
	test -x $(VENV)/pip || $(PYTHON) -m venv .venv
	$(VENV)/pip install --quiet --requirement $<
	touch $@
