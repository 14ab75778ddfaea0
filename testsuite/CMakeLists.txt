# Each AREA/test_NAME.c is a cmocka program and the CTest test AREA.NAME. An area that needs
# more says so in its own CMakeLists.txt.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
pkg_check_modules(LIBMD REQUIRED IMPORTED_TARGET libmd)
set(ANECC_SHARED_DIR "${PROJECT_SOURCE_DIR}/../shared" CACHE PATH
    "Apple's programs and records, and published measurements; tests that need them skip without")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

file(GLOB common CONFIGURE_DEPENDS common/*.c)
add_library(anecc_testing STATIC ${common})
target_link_libraries(anecc_testing PUBLIC anecc_driver anecc_runtime PkgConfig::CMOCKA
                      PkgConfig::LIBMD)
target_compile_definitions(anecc_testing PUBLIC SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                           BIN_DIR="${PROJECT_BINARY_DIR}/bin" SHARED_DIR="${ANECC_SHARED_DIR}")

file(GLOB tests CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */test_*.c)
foreach(source ${tests})
  string(REGEX REPLACE "(.*)/test_(.*)\\.c" "\\1.\\2" name "${source}")
  add_executable(test.${name} "${source}")
  target_link_libraries(test.${name} PRIVATE anecc_testing)
  add_test(NAME ${name} COMMAND test.${name})
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

file(GLOB areas CONFIGURE_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/*/CMakeLists.txt")
foreach(area ${areas})
  get_filename_component(folder "${area}" DIRECTORY)
  add_subdirectory("${folder}")
endforeach()

# No test program has these in it. They are compiled so that warnings and linters reach them.
add_library(anecc_unlinked OBJECT ../examples/compile.c ../runtime/drm/absent.c)
target_link_libraries(anecc_unlinked PRIVATE anecc_options anecc::libanecc)
