# Builds the examples in the working folder, from an installed qoe that pkg-config finds:
#
#     make -f EXAMPLES/Makefile stencil
VPATH := $(dir $(lastword $(MAKEFILE_LIST)))
MPIFC ?= mpifort
WARNINGS ?= -Wall -Wextra -pedantic
CFLAGS ?= -O3
CXXFLAGS ?= -O3
FFLAGS ?= -O3

qoe := $(shell pkg-config --cflags --libs qoe)
modules := $(shell pkg-config --variable=fortran_source qoe) $(shell pkg-config --variable=fortran_mpi_source qoe)

.PHONY: all
all: stencil ising nbody poisson

stencil: stencil.c
	$(CC) -std=c11 -fopenmp $(WARNINGS) $(CFLAGS) $< $(qoe) -o $@

ising: ising.c
	$(CC) -std=c11 $(WARNINGS) $(CFLAGS) $< $(qoe) $(shell pkg-config --cflags --libs gsl) -o $@

nbody: nbody.cpp
	$(CXX) -std=c++20 $(WARNINGS) $(CXXFLAGS) $< $(qoe) -o $@

poisson: poisson.f90
	$(MPIFC) -std=f2018 $(WARNINGS) $(FFLAGS) $(modules) $< $(qoe) -o $@
