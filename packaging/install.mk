# SPDX-License-Identifier: GPL-2.0
# Installing and packaging the product. Nothing here needs the lab.

VERSION := $(shell sed -n 's/.*define IBTRS_RELEASE.*"\(.*\)"/\1/p' kernel/include/ibtrs/common.h)
PREFIX ?= /usr/local
DOCDIR ?= $(PREFIX)/share/doc/ibtrs
UNITDIR ?= $(PREFIX)/lib/systemd/system
UDEVDIR ?= $(PREFIX)/lib/udev
SRCDIR ?= $(PREFIX)/src
LIBEXECDIR ?= $(PREFIX)/libexec/ibtrs
# initramfs-tools looks only here and in /usr/share.
HOOKDIR ?= /etc/initramfs-tools/hooks

DKMS_SOURCE = $(SRCDIR)/ibtrs-$(VERSION)
UNITS := $(notdir $(wildcard packaging/systemd/*))
RULES := $(notdir $(wildcard packaging/udev/*))
# Installs the file $(1) as $(2) with the mode $(3), and fills in the places that it names.
fill = sed 's|@BINDIR@|$(PREFIX)/bin|; s|@UDEVDIR@|$(UDEVDIR)|; s|@LIBEXECDIR@|$(LIBEXECDIR)|' \
	$(1) | install -D -m $(3) /dev/stdin "$(DESTDIR)$(2)"
install_filled = for file in $(1); do $(call fill,$$file,$(2)/$${file##*/},644) || exit; done
MODULE_SOURCES = Kbuild $(shell cd kernel && \
	find * -path samples -prune -o -name '*.[ch]' ! -name '*.mod.c' ! -name probed.h -print)
PACKAGE_SOURCES := Makefile Documentation debian kernel packaging userspace
CMAKE_INSTALL = DESTDIR="$(DESTDIR)" cmake --install build/userspace --prefix "$(PREFIX)"

.PHONY: version install install-tools install-library install-source uninstall deb

version:
	@echo $(VERSION)

install: install-tools install-library install-source ## install under DESTDIR and PREFIX

install-tools: all
	$(CMAKE_INSTALL) --component tools
	install -d "$(DESTDIR)/etc/ibtrs" "$(DESTDIR)$(UNITDIR)/shutdown.target.wants"
	$(call install_filled,packaging/systemd/*,$(UNITDIR))
	ln -sf ../ibtrs-pre-shutdown.service "$(DESTDIR)$(UNITDIR)/shutdown.target.wants/"
	$(call install_filled,packaging/udev/*,$(UDEVDIR)/rules.d)
	$(call fill,packaging/initramfs/hook,$(HOOKDIR)/ibtrs,755)
	$(call fill,packaging/initramfs/refresh-initramfs,$(LIBEXECDIR)/refresh-initramfs,755)
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/ibtrs" packaging/prometheus/alerts.yml
	install -D -m 644 -t "$(DESTDIR)$(DOCDIR)" Documentation/*.md
	install -D -m 644 -t "$(DESTDIR)$(DOCDIR)/ABI/testing" Documentation/ABI/testing/*

install-library: all
	$(CMAKE_INSTALL) --component library

install-source:
	@for file in $(MODULE_SOURCES); do \
		install -D -m 644 kernel/$$file "$(DESTDIR)$(DKMS_SOURCE)/$$file" || exit; \
	done
	sed 's/.MODULE_VERSION./$(VERSION)/' packaging/dkms.conf >"$(DESTDIR)$(DKMS_SOURCE)/dkms.conf"
	chmod 644 "$(DESTDIR)$(DKMS_SOURCE)/dkms.conf"
	install -m 755 packaging/dkms-check "$(DESTDIR)$(DKMS_SOURCE)"

uninstall: ## remove what make install put there; a saved configuration stays
	rm -rf "$(DESTDIR)$(DKMS_SOURCE)" $(RULES:%="$(DESTDIR)$(UDEVDIR)"/rules.d/%) \
		$(UNITS:%="$(DESTDIR)$(UNITDIR)"/%) \
		"$(DESTDIR)$(UNITDIR)/shutdown.target.wants/ibtrs-pre-shutdown.service" \
		$(patsubst Documentation/%,"$(DESTDIR)$(DOCDIR)"/%,$(wildcard Documentation/*.md)) \
		"$(DESTDIR)$(DOCDIR)/ABI" "$(DESTDIR)$(HOOKDIR)/ibtrs" \
		"$(DESTDIR)$(LIBEXECDIR)/refresh-initramfs" \
		$(addprefix "$(DESTDIR)$(PREFIX)"/,bin/ibtrsctl include/ibtrs include/ibtrs_rds.h share/ibtrs \
			lib*/libibtrs.a lib*/cmake/ibtrs share/man/man8/ibtrsctl.8 \
			share/bash-completion/completions/ibtrsctl share/zsh/site-functions/_ibtrsctl)
	for folder in "$(DESTDIR)$(DOCDIR)" "$(DESTDIR)$(LIBEXECDIR)" "$(DESTDIR)/etc/ibtrs"; do \
		[ ! -d "$$folder" ] || rmdir --ignore-fail-on-non-empty "$$folder" || exit; \
	done

# In a copy, since dpkg-buildpackage litters its source and writes to the folder above.
deb: ## build ibtrs-dkms, ibtrs-tools, ibtrs-csi and libibtrs-dev in build/deb
	rm -rf build/deb
	mkdir -p build/deb/source
	cp -R $(PACKAGE_SOURCES) build/deb/source
	sed -i '1s/(.*)/($(VERSION))/' build/deb/source/debian/changelog
	cd build/deb/source && env -u MAKEFLAGS dpkg-buildpackage --build=binary --no-sign
	rm -rf build/deb/source
