cmake_minimum_required(VERSION 3.20)

file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/Cargo.toml version_line REGEX "^version = ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(tenslet VERSION ${version} LANGUAGES C DESCRIPTION "Tensor decompositions with no heap")

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

if(DEFINED ENV{CARGO})
  set(TENSLET_CARGO $ENV{CARGO} CACHE FILEPATH "The Cargo executable")
endif()
find_program(TENSLET_CARGO cargo HINTS $ENV{HOME}/.cargo/bin REQUIRED)
set(TENSLET_TARGET "" CACHE STRING "A row of firmware/targets.mk. By default, the C flags select it")
set(TENSLET_RUST_TARGET "" CACHE STRING "The Rust target, when cross-compiling for any other CPU")
set(TENSLET_TYPES "$ENV{TENSLET_TYPES}" CACHE STRING "The scalar types to export, such as f32,c32. By default, all")
if(TENSLET_TARGET AND TENSLET_RUST_TARGET)
  message(FATAL_ERROR "Set only one of TENSLET_TARGET and TENSLET_RUST_TARGET")
elseif(CMAKE_CROSSCOMPILING AND NOT TENSLET_TARGET AND NOT TENSLET_RUST_TARGET)
  if(NOT CMAKE_SYSTEM_NAME MATCHES "^Generic")
    message(FATAL_ERROR "Cross-compiling: set TENSLET_RUST_TARGET, such as aarch64-unknown-linux-gnu")
  endif()
  # An object library gets all of the project's global flags, which try_compile does not.
  add_library(tenslet_detect_target OBJECT cmake/detect_target.c)
  target_compile_options(tenslet_detect_target PRIVATE $<$<C_COMPILER_ID:GNU,Clang,ARMClang>:-fno-lto>)
  set(detection_object $<TARGET_OBJECTS:tenslet_detect_target>)
endif()

get_property(supports_shared GLOBAL PROPERTY TARGET_SUPPORTS_SHARED_LIBS)
set(kinds static)
if(supports_shared)
  list(APPEND kinds shared)
endif()

# Both libraries are made from one link-time-optimized object. Cargo tracks its inputs, so this
# target always runs, and the script replaces the object only if its contents change.
set(object ${PROJECT_BINARY_DIR}/tenslet${CMAKE_C_OUTPUT_EXTENSION})
if(MSVC)
  set(localize_symbols ${CMAKE_COMMAND} -E copy <INPUT> <OUTPUT>)
elseif(APPLE)
  set(localize_symbols ${CMAKE_LINKER} -r -exported_symbol _tlet_* <INPUT> -o <OUTPUT>)
else()
  set(localize_symbols ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=tlet_* <INPUT> <OUTPUT>)
endif()
configure_file(cmake/build_object.cmake.in build_object.cmake @ONLY)
add_custom_target(tenslet_object
  COMMAND ${CMAKE_COMMAND} -Ddetection_object=${detection_object} -P ${PROJECT_BINARY_DIR}/build_object.cmake
  BYPRODUCTS ${object}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  VERBATIM USES_TERMINAL)
if(TARGET tenslet_detect_target)
  add_dependencies(tenslet_object tenslet_detect_target)
endif()

foreach(kind IN LISTS kinds)
  string(TOUPPER ${kind} type)
  add_library(tenslet_${kind} ${type} ${object})
  add_library(tenslet::${kind} ALIAS tenslet_${kind})
  add_dependencies(tenslet_${kind} tenslet_object)
  set_target_properties(tenslet_${kind} PROPERTIES OUTPUT_NAME tenslet EXPORT_NAME ${kind} LINKER_LANGUAGE C)
  target_include_directories(tenslet_${kind} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()

if(supports_shared)
  # Before 1.0, a minor version may change the ABI.
  set_target_properties(tenslet_shared PROPERTIES
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()

if(WIN32 AND supports_shared)
  # The object has no export directives, so a module definition file lists the header's functions.
  file(STRINGS include/tenslet.h declarations REGEX "^[a-z].*[ *]tlet_[a-z0-9_]+\\(")
  string(REGEX MATCHALL "tlet_[a-z0-9_]+\\(" exports "${declarations}")
  list(JOIN exports "\n" exports)
  string(REPLACE "(" "" exports "${exports}")
  file(CONFIGURE OUTPUT tenslet.def CONTENT "EXPORTS\n${exports}\n")
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS include/tenslet.h)
  target_sources(tenslet_shared PRIVATE ${PROJECT_BINARY_DIR}/tenslet.def)
endif()
if(MSVC)
  # tenslet.lib is the DLL's import library.
  set_target_properties(tenslet_static PROPERTIES OUTPUT_NAME tenslet_static)
  # Rust's object does not request a C runtime, which provides memcpy and the DLL's entry point.
  target_link_libraries(tenslet_shared PRIVATE msvcrt)
endif()

add_library(tenslet INTERFACE)
add_library(tenslet::tenslet ALIAS tenslet)
if(BUILD_SHARED_LIBS AND supports_shared)
  target_link_libraries(tenslet INTERFACE tenslet_shared)
else()
  target_link_libraries(tenslet INTERFACE tenslet_static)
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/tenslet)
list(TRANSFORM kinds PREPEND tenslet_ OUTPUT_VARIABLE libraries)
install(TARGETS tenslet ${libraries} EXPORT tenslet)
install(DIRECTORY include/ TYPE INCLUDE)
install(EXPORT tenslet NAMESPACE tenslet:: FILE tensletConfig.cmake DESTINATION ${package_dir})
write_basic_package_version_file(tensletConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/tensletConfigVersion.cmake DESTINATION ${package_dir})

# Paths are relative to the file, so that `cmake --install --prefix` and moved installs work.
file(RELATIVE_PATH include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(CONFIGURE OUTPUT tenslet.pc @ONLY CONTENT [[
libdir=${pcfiledir}/..
includedir=${libdir}/@include_from_lib@

Name: tenslet
Description: @PROJECT_DESCRIPTION@
Version: @PROJECT_VERSION@
Cflags: -I${includedir}
Libs: -L${libdir} -ltenslet
]])
install(FILES ${PROJECT_BINARY_DIR}/tenslet.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
