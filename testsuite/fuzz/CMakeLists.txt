# Each fuzz_NAME.c is a libFuzzer target under ANECC_FUZZ. In any other build replay.c stands in
# for libFuzzer, so that the seeds, and every input that once failed, are part of the tests.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
file(GLOB targets CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" fuzz_*.c)
add_library(anecc_fuzz_harness STATIC harness.c)
target_link_libraries(anecc_fuzz_harness PUBLIC anecc_driver anecc_runtime)
if(ANECC_FUZZ)
  target_link_options(anecc_fuzz_harness PUBLIC -fsanitize=fuzzer)
else()
  target_sources(anecc_fuzz_harness PRIVATE replay.c)
endif()

set(seeds "${CMAKE_CURRENT_BINARY_DIR}/seeds")
add_test(NAME fuzz.seeds
         COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/make-seeds.sh" $<TARGET_FILE:anecc> "${seeds}")
set_tests_properties(fuzz.seeds PROPERTIES FIXTURES_SETUP fuzz_seeds)

add_custom_target(fuzzers DEPENDS anecc)
foreach(source ${targets})
  string(REGEX REPLACE "fuzz_(.*)\\.c" "\\1" name "${source}")
  add_executable(fuzz_${name} "${source}")
  target_link_libraries(fuzz_${name} PRIVATE anecc_fuzz_harness)
  add_dependencies(fuzzers fuzz_${name})
  add_test(NAME fuzz.${name} COMMAND fuzz_${name} -runs=0 "${seeds}/${name}")
  set_tests_properties(fuzz.${name} PROPERTIES FIXTURES_REQUIRED fuzz_seeds)
endforeach()
target_sources(fuzz_onnx PRIVATE ../common/onnx_writer.c)
target_compile_definitions(fuzz_onnx PRIVATE $<$<BOOL:${ANECC_FUZZ}>:WITH_LIBFUZZER>)
