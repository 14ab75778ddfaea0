cmake_minimum_required(VERSION 3.20)
project(anecc VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "An ahead-of-time compiler for Apple's Neural Engine")

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" anecc_is_top_level)
option(ANECC_BUILD_TESTS "Build the test suite" ${anecc_is_top_level})
option(ANECC_WERROR "Treat compiler warnings as errors" OFF)

if(anecc_is_top_level AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# What every file of ours is compiled with. Contraction is off so that tables and folded
# constants have the same bits on every processor.
add_library(anecc_options INTERFACE)
target_include_directories(anecc_options INTERFACE "${PROJECT_SOURCE_DIR}")
target_compile_definitions(anecc_options INTERFACE _XOPEN_SOURCE=700 _DARWIN_C_SOURCE
                           _FILE_OFFSET_BITS=64 ANECC_VERSION="${PROJECT_VERSION}")
target_compile_options(anecc_options INTERFACE -Wall -Wextra -Wconversion -ffp-contract=off
                       $<$<BOOL:${ANECC_WERROR}>:-Werror>)
target_link_libraries(anecc_options INTERFACE Threads::Threads m)

# anecc_component(NAME [USES lib...]): the C files of the current folder as anecc_NAME.
function(anecc_component name)
  cmake_parse_arguments(arg "" "" "USES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/*.[ch]")
  add_library(anecc_${name} STATIC ${sources})
  set_target_properties(anecc_${name} PROPERTIES LINKER_LANGUAGE C)
  target_link_libraries(anecc_${name} PUBLIC anecc_options ${arg_USES})
endfunction()

foreach(folder support hw ir frontend passes codegen runtime driver)
  add_subdirectory(${folder})
endforeach()

if(ANECC_BUILD_TESTS)
  enable_testing()
  add_subdirectory(testsuite)
endif()
