cmake_minimum_required(VERSION 3.20)
project(anecc VERSION 0.1.0 LANGUAGES C
        DESCRIPTION "An ahead-of-time compiler for Apple's Neural Engine")

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" anecc_is_top_level)
option(ANECC_BUILD_TESTS "Build the test suite" ${anecc_is_top_level})
option(ANECC_INSTALL "Add the rules that install anecc" ${anecc_is_top_level})
option(ANECC_WERROR "Treat compiler warnings as errors" OFF)
option(ANECC_FUZZ "Instrument for libFuzzer and link the fuzz targets with it (clang)" OFF)
set(ANECC_SANITIZE "" CACHE STRING "Sanitizers to build with: address,undefined or thread")

if(anecc_is_top_level AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ${anecc_is_top_level})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

# A project that fetches us without choosing a build type still wants a quick compiler.
add_compile_options($<$<CONFIG:>:-O2>)
# Keep the builder's folders out of what is installed.
add_compile_options("$<$<CONFIG:Release>:-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=>"
                    "$<$<CONFIG:Release>:-ffile-prefix-map=${PROJECT_BINARY_DIR}/=>")
if(ANECC_SANITIZE)
  # The build type Sanitize has no flags of its own, and so takes these.
  add_compile_options($<$<CONFIG:Sanitize>:-O1> -g1 -fno-omit-frame-pointer
                      -fsanitize=${ANECC_SANITIZE} -fno-sanitize-recover=all)
  add_compile_definitions(ANECC_SANITIZED)
  add_link_options(-fsanitize=${ANECC_SANITIZE})
endif()
if(ANECC_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
  add_link_options(-fsanitize=fuzzer-no-link)
endif()

# The bison of macOS is too old, and Homebrew keeps its own, like these others, off the path.
if(CMAKE_HOST_APPLE)
  foreach(homebrew $ENV{HOMEBREW_PREFIX} /opt/homebrew /usr/local)
    foreach(formula bison flex libmd)
      list(APPEND CMAKE_PREFIX_PATH "${homebrew}/opt/${formula}")
    endforeach()
  endforeach()
  if(BISON_EXECUTABLE STREQUAL "/usr/bin/bison") # from a try before Homebrew's was installed
    unset(BISON_EXECUTABLE CACHE)
  endif()
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# What every file of ours is compiled with. Contraction is off so that tables and folded
# constants have the same bits on every processor. Our integer constants are enumerators, which in
# C are plain ints, so Clang need not warn of one beside a float.
add_library(anecc_options INTERFACE)
target_include_directories(anecc_options INTERFACE "${PROJECT_SOURCE_DIR}")
target_compile_definitions(anecc_options INTERFACE _XOPEN_SOURCE=700 _DARWIN_C_SOURCE
                           _FILE_OFFSET_BITS=64 ANECC_VERSION="${PROJECT_VERSION}")
target_compile_options(anecc_options INTERFACE -Wall -Wextra -Wconversion -ffp-contract=off
                       $<$<C_COMPILER_ID:Clang,AppleClang>:-Wno-enum-float-conversion>
                       $<$<BOOL:${ANECC_WERROR}>:-Werror>)
target_link_libraries(anecc_options INTERFACE Threads::Threads m)

# anecc_component(NAME [USES lib...] [EXCEPT folder...]): the C files in and below the current
# folder as anecc_NAME.
function(anecc_component name)
  cmake_parse_arguments(arg "" "" "USES;EXCEPT" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "*.[ch]")
  foreach(folder ${arg_EXCEPT})
    list(FILTER sources EXCLUDE REGEX "^${folder}/")
  endforeach()
  add_library(anecc_${name} STATIC ${sources})
  set_target_properties(anecc_${name} PROPERTIES LINKER_LANGUAGE C)
  target_link_libraries(anecc_${name} PUBLIC anecc_options ${arg_USES})
endfunction()

foreach(folder support hw container ir frontend passes codegen runtime driver)
  add_subdirectory(${folder})
endforeach()

# A project that fetches us gets the same functions as one that finds us installed.
include(driver/cmake/anecc-functions.cmake)
if(ANECC_INSTALL)
  include(driver/cmake/package.cmake)
endif()

if(SKBUILD)
  add_subdirectory(python)
endif()

if(ANECC_BUILD_TESTS)
  enable_testing()
  add_subdirectory(testsuite)
endif()
