# A firmware project that builds Tenslet from source, and ../example.c for QEMU's mps2-an386:
#
#     cmake -B out --toolchain cortex-m4f.cmake && cmake --build out
cmake_minimum_required(VERSION 3.21)
project(example C)

option(USE_FETCH_CONTENT "Add Tenslet with FetchContent, and not with add_subdirectory" OFF)
cmake_path(SET tenslet_directory NORMALIZE ${PROJECT_SOURCE_DIR}/../..)
if(USE_FETCH_CONTENT)
  include(FetchContent)
  # A product gives GIT_REPOSITORY and GIT_TAG in place of SOURCE_DIR.
  FetchContent_Declare(tenslet SOURCE_DIR ${tenslet_directory} BINARY_DIR ${PROJECT_BINARY_DIR}/tenslet)
  FetchContent_MakeAvailable(tenslet)
else()
  add_subdirectory(${tenslet_directory} tenslet)
endif()

add_executable(example.elf ../example.c ../board/cortex_m.c)
target_link_libraries(example.elf PRIVATE tenslet::tenslet)
target_link_options(example.elf PRIVATE --specs=nano.specs --specs=rdimon.specs -nostartfiles
  LINKER:--gc-sections,-z,noexecstack -T${PROJECT_SOURCE_DIR}/../board/cortex_m.ld)
