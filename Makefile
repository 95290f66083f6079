# SPDX-License-Identifier: GPL-2.0

PYTHON := PYTHONPATH=$(CURDIR)/scripts /usr/bin/python3
PYTHON_SCRIPTS := scripts/demo
SHELL_SCRIPTS := .ci/run scripts/install-deps scripts/lab-run scripts/lab/init

.PHONY: help demo test test-full bench lint lint-scripts lint-kernel modules shell clean deps

help: ## list the targets; ARGS=... passes options on
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-13s %s\n", $$1, $$2 }' Makefile

demo: deps ## map a disk over two paths, cut one during a copy, and verify the files
	@$(PYTHON) scripts/demo $(ARGS)

test: deps ## run the tests against real guests
	@$(PYTHON) -m pytest $(ARGS)

test-full: deps ## the same on every kernel and driver, with the long tests
	@$(PYTHON) -m pytest --full $(ARGS)

bench: deps ## measure IBTRS beside RNBD and NVMe-oF
	@$(PYTHON) -m bench $(ARGS)

lint: lint-scripts lint-kernel ## run every linter

lint-scripts: deps ## flake8, mypy and shellcheck
	/usr/bin/python3 -m flake8 scripts tests $(PYTHON_SCRIPTS)
	/usr/bin/python3 -m mypy scripts $(PYTHON_SCRIPTS)
	shellcheck $(SHELL_SCRIPTS)

lint-kernel: deps ## checkpatch, kernel-doc, W=1 and sparse
	@$(PYTHON) -m lab lint

modules: deps ## build the modules for the lab's kernels, in its cache
	@$(PYTHON) -m lab modules $(ARGS)

shell: deps ## boot the lab and open a shell in it
	@$(PYTHON) -m lab shell $(ARGS)

clean: ## remove consoles, results and Python's caches; the lab's cache stays
	rm -rf build .mypy_cache .pytest_cache
	find scripts tests -name __pycache__ -prune -exec rm -r {} +

deps:
	@scripts/install-deps
