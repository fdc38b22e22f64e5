# A user's project. With TENSLET_URL it fetches the library, and otherwise finds it installed.
cmake_minimum_required(VERSION 3.20)
project(consumer C CXX)

if(TENSLET_URL)
  include(FetchContent)
  FetchContent_Declare(tenslet GIT_REPOSITORY ${TENSLET_URL} GIT_TAG main)
  FetchContent_MakeAvailable(tenslet)
else()
  find_package(tenslet 0.1 REQUIRED)
endif()

add_executable(from_c main.c)
target_link_libraries(from_c PRIVATE tenslet::tenslet)

add_executable(from_cpp main.cpp)
target_compile_features(from_cpp PRIVATE cxx_std_17)
target_link_libraries(from_cpp PRIVATE tenslet::tenslet)
