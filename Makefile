# SPDX-License-Identifier: GPL-2.0

PYTHON := PYTHONPATH=$(CURDIR)/scripts /usr/bin/python3
PYTHON_SCRIPTS := scripts/demo
SHELL_SCRIPTS := .ci/run scripts/install-deps scripts/lab-run scripts/lab/init \
	scripts/lab/init-installed scripts/lab/enter-root packaging/dkms-check \
	$(wildcard packaging/initramfs/* debian/*.p*inst debian/*.p*rm)
CXX_FILES = $(shell find userspace tests/unit -name '*.cpp' -o -name '*.h')
CLANG_FORMAT := clang-format --style=file:userspace/.clang-format
JOBS ?= $(shell nproc)
GUEST_JOBS ?= 2

# Every checkout shares what the lab has compiled. The product's own build needs no ccache.
LAB_TARGETS := userspace csi peer fuzzer test-rules test-userspace
$(LAB_TARGETS): export CMAKE_CXX_COMPILER_LAUNCHER := ccache
export CCACHE_DIR ?= $(or $(IBTRS_CACHE),$(or $(XDG_CACHE_HOME),$(HOME)/.cache)/ibtrs)/ccache
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1

# $(call cmake_build,<folder in build/>,<options>,<targets>)
define cmake_build
	@test -f build/$1/build.ninja || cmake -S userspace -B build/$1 -G Ninja --log-level=WARNING $2
	@cmake --build build/$1 -j $(JOBS) --target $3
endef

.PHONY: all help demo test test-full test-rules test-userspace bench bench-listing lint lint-scripts lint-kernel
.PHONY: check-hosts lint-userspace modules userspace generate format shell clean deps

all: ## build ibtrsctl, ready for make install
	$(call cmake_build,userspace,-DCMAKE_BUILD_TYPE=Release $(CMAKE_OPTIONS),ibtrsctl)

include packaging/install.mk

help: ## list the targets; ARGS=... passes options on
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

demo: userspace ## map a disk over two paths, cut one during a copy, and verify the files
	@$(PYTHON) scripts/demo $(ARGS)

test: test-rules test-userspace userspace csi peer fuzzer ## run the unit tests, then the tests against real guests
	@$(PYTHON) -m pytest -n $(GUEST_JOBS) $(ARGS)

test-full: test-rules test-userspace userspace csi peer fuzzer ## the same on every kernel and driver, with the long tests
	@$(PYTHON) -m pytest -n $(GUEST_JOBS) --full $(ARGS)

SANITIZED := -DIBTRS_TESTS=ON -DIBTRS_SANITIZE=ON -DIBTRS_WERROR=ON
test-rules: deps ## property tests of the kernel's pure rules, on the host, under ASan and UBSan
	$(call cmake_build,sanitized,$(SANITIZED),ibtrs-rules)
	build/sanitized/unit/ibtrs-rules --gtest_brief=1

test-userspace: deps ## the unit tests of libibtrs and ibtrsctl, likewise
	$(call cmake_build,sanitized,$(SANITIZED),ibtrs-tests)
	build/sanitized/tests/ibtrs-tests --gtest_brief=1

.PHONY: csi csi-image test-kubernetes peer fuzzer
csi: deps ## build ibtrs-csi, the Kubernetes driver, in build/csi
	$(call cmake_build,csi,-DCMAKE_BUILD_TYPE=Release -DIBTRS_CSI=ON,ibtrs-csi)

csi-image: csi ## make its container image, build/csi/image.tar, of Debian's packages
	@$(PYTHON) -m lab.images

test-kubernetes: userspace csi-image ## move a pod from a node that is cut off, in a real cluster
	@$(PYTHON) -m pytest --full tests/csi/test_kubernetes.py $(ARGS)

peer: deps ## build ibtrs-peer, which the guest tests use, in build/peer
	$(call cmake_build,peer,-DIBTRS_PEER=ON -DIBTRS_WERROR=ON -DCMAKE_CXX_FLAGS=-O1,ibtrs-peer)

fuzzer: deps ## build the fuzzer of kernel/wire/ in build/fuzz
	$(call cmake_build,fuzz,-DIBTRS_FUZZ=ON -DIBTRS_SANITIZE=ON -DIBTRS_WERROR=ON \
		-DCMAKE_CXX_COMPILER=clang++,ibtrs-fuzz ibtrs-decode)

bench-listing: userspace ## time ibtrsctl on 1,000 and 10,000 sessions
	build/userspace/bench/ibtrs-listing-bench

bench: csi ## measure IBTRS beside RNBD, NVMe-oF and in-tree RDS
	$(call cmake_build,userspace,-DCMAKE_BUILD_TYPE=Release,ibtrs-rds-load ibtrsctl)
	@$(PYTHON) -m bench $(ARGS)

check-hosts: ## check data, failover and speed between two real hosts, and write a report
	@$(PYTHON) -m check_hosts $(ARGS)

lint: lint-scripts lint-userspace lint-kernel ## run every linter

lint-scripts: deps ## flake8, mypy and shellcheck
	/usr/bin/python3 -m flake8 scripts tests $(PYTHON_SCRIPTS)
	/usr/bin/python3 -m mypy scripts $(PYTHON_SCRIPTS)
	shellcheck $(SHELL_SCRIPTS)

lint-userspace: userspace ## clang-format, clang-tidy, and whether the generated files are fresh
	@$(CLANG_FORMAT) --dry-run --Werror $(CXX_FILES)
	build/userspace/generate/ibtrs-generate check .
	mandoc -T lint userspace/generated/ibtrsctl.8 userspace/csi/ibtrs-csi.8
	shellcheck userspace/generated/ibtrsctl.bash
	@cmake -S userspace -B build/tidy -G Ninja --log-level=WARNING -DIBTRS_TESTS=ON \
		-DIBTRS_PEER=ON -DIBTRS_FUZZ=ON -DIBTRS_CSI=ON >/dev/null
	@cmake --build build/tidy --target csi-messages
	find build/tidy -name 'unity_*.cxx' | sort | xargs -n 1 -P $(JOBS) \
		clang-tidy --quiet -p build/tidy --config-file=userspace/.clang-tidy \
		--extra-arg=-fno-caret-diagnostics

lint-kernel: deps ## checkpatch, kernel-doc, W=1 and sparse
	@$(PYTHON) -m lab lint

modules: deps ## build the modules for the lab's kernels, in its cache
	@$(PYTHON) -m lab modules $(ARGS)

userspace: deps ## build ibtrsctl, libibtrs and their helpers in build/userspace, for the lab
	$(call cmake_build,userspace,-DCMAKE_BUILD_TYPE=Release,all)

generate: userspace ## rewrite Documentation/ABI/ and userspace/generated/
	build/userspace/generate/ibtrs-generate write .

format: deps ## lay out the C++
	@$(CLANG_FORMAT) -i $(CXX_FILES)

shell: userspace ## boot the lab and open a shell in it
	@$(PYTHON) -m lab shell $(ARGS)

clean: ## remove builds, consoles, results and Python's caches; the lab's cache stays
	rm -rf build .mypy_cache .pytest_cache
	find scripts tests -name __pycache__ -prune -exec rm -r {} +

deps:
	@scripts/install-deps
