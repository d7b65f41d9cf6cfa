# Builds and installs qoe for C, C++ and Fortran:  make install PREFIX=$HOME/.local
#
# BUILT names a folder in which cargo has left the libraries already. DESTDIR is for packagers.

PREFIX ?= /usr/local
CARGO ?= cargo

prefix := $(abspath $(patsubst ~/%,$(HOME)/%,$(PREFIX)))
to := $(DESTDIR)$(prefix)
version := $(shell sed -n 's/^version = "\(.*\)"/\1/p' ../Cargo.toml)
target = $(shell $(CARGO) metadata --no-deps --format-version 1 | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')
from = $(or $(BUILT),$(target)/release)
fill := sed -e 's|@PREFIX@|$(prefix)|' -e 's|@VERSION@|$(version)|'

.PHONY: all install

all:
ifndef BUILT
	$(CARGO) build --release --locked --package qoe-c
endif

install: all
	install -d "$(to)/include" "$(to)/lib/pkgconfig" "$(to)/lib/cmake/qoe" "$(to)/share/qoe"
	install -m 644 include/qoe.h include/qoe_mpi.h include/qoe.hpp "$(to)/include"
	install -m 644 fortran/qoe.F90 fortran/qoe_mpi.f90 "$(to)/share/qoe"
	install -m 644 "$(from)/libqoe_c.a" "$(to)/lib/libqoe.a"
	install -m 755 "$(from)/libqoe_c.so" "$(to)/lib/libqoe.so.0"
	ln -sf libqoe.so.0 "$(to)/lib/libqoe.so"
	$(fill) packaging/qoe.pc >"$(to)/lib/pkgconfig/qoe.pc"
	install -m 644 packaging/qoe-config.cmake "$(to)/lib/cmake/qoe"
	$(fill) packaging/qoe-config-version.cmake >"$(to)/lib/cmake/qoe/qoe-config-version.cmake"
