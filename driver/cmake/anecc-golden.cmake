# The script behind anecc_add_golden_test: dumps MODEL to ACTUAL, then compares that with GOLDEN,
# or with BLESS makes it the new GOLDEN.
cmake_minimum_required(VERSION 3.20)

# From the model's own folder, so that the dump cannot depend on where the build is.
cmake_path(GET MODEL PARENT_PATH folder)
cmake_path(GET MODEL FILENAME file)
execute_process(COMMAND "${ANEDUMP}" "./${file}" ${OPTION} WORKING_DIRECTORY "${folder}"
                OUTPUT_FILE "${ACTUAL}" RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "anedump failed on ${MODEL}: ${status}")
endif()

set(remedy "cmake --build . --target bless-${NAME}")
if(BLESS)
  configure_file("${ACTUAL}" "${GOLDEN}" COPYONLY)
  message(STATUS "Wrote ${GOLDEN}")
  return()
elseif(NOT EXISTS "${GOLDEN}")
  message(FATAL_ERROR "There is no ${GOLDEN}. To create it:\n  ${remedy}")
endif()

execute_process(COMMAND "${CMAKE_COMMAND}" -E compare_files --ignore-eol "${GOLDEN}" "${ACTUAL}"
                RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  execute_process(COMMAND diff -u "${GOLDEN}" "${ACTUAL}" COMMAND head -n 80)
  message(FATAL_ERROR "The listing differs from ${GOLDEN}. If that is intended:\n  ${remedy}")
endif()
