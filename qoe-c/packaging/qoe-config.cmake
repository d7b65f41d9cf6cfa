# find_package(qoe) gives these targets:
#
#   qoe::qoe, qoe::static   the library and its headers
#   qoe::fortran            the module `qoe`, if Fortran is enabled
#   qoe::fortran_mpi        the module `qoe_mpi` too, if find_package(MPI) has come first
#
# The modules are compiled within the project, since their files are particular to a compiler.
if(TARGET qoe::qoe)
  return()
endif()

get_filename_component(_qoe_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

add_library(qoe::qoe SHARED IMPORTED)
set_target_properties(qoe::qoe PROPERTIES
  IMPORTED_LOCATION "${_qoe_prefix}/lib/libqoe.so.0"
  IMPORTED_SONAME libqoe.so.0
  INTERFACE_INCLUDE_DIRECTORIES "${_qoe_prefix}/include")

add_library(qoe::static STATIC IMPORTED)
set_target_properties(qoe::static PROPERTIES
  IMPORTED_LOCATION "${_qoe_prefix}/lib/libqoe.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_qoe_prefix}/include"
  INTERFACE_LINK_LIBRARIES "-Wl,--gc-sections;pthread;dl;rt;m")

function(_qoe_add_module name source)
  set(modules "${CMAKE_BINARY_DIR}/qoe-modules")
  if(NOT TARGET qoe_${name})
    add_library(qoe_${name} STATIC EXCLUDE_FROM_ALL "${_qoe_prefix}/share/qoe/${source}")
    set_target_properties(qoe_${name} PROPERTIES Fortran_MODULE_DIRECTORY "${modules}" POSITION_INDEPENDENT_CODE ON)
    target_include_directories(qoe_${name} PUBLIC "${modules}")
    target_link_libraries(qoe_${name} PUBLIC ${ARGN})
    add_library(qoe::${name} ALIAS qoe_${name})
  endif()
endfunction()

if(CMAKE_Fortran_COMPILER_LOADED)
  _qoe_add_module(fortran qoe.F90 qoe::qoe)
  if(TARGET MPI::MPI_Fortran)
    _qoe_add_module(fortran_mpi qoe_mpi.f90 qoe::fortran MPI::MPI_Fortran)
  endif()
endif()
