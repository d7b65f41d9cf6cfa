# Builds the examples from an installed qoe:  cmake -S EXAMPLES -B build -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.18)
project(qoe_examples C CXX Fortran)

find_package(GSL REQUIRED)
find_package(MPI REQUIRED COMPONENTS Fortran)
find_package(OpenMP REQUIRED COMPONENTS C)
find_package(qoe 0.2 REQUIRED)

add_executable(stencil stencil.c)
target_link_libraries(stencil qoe::static OpenMP::OpenMP_C)

add_executable(ising ising.c)
target_link_libraries(ising qoe::qoe GSL::gsl m)

add_executable(nbody nbody.cpp)
target_compile_features(nbody PRIVATE cxx_std_20)
target_link_libraries(nbody qoe::qoe)

add_executable(poisson poisson.f90)
target_link_libraries(poisson qoe::fortran_mpi)
