# anecc_add_model, anecc_add_output_test and anecc_add_golden_test.
# docs/guide/build-systems.md is their manual.
cmake_policy(PUSH)
cmake_policy(VERSION 3.20)

# A cross build names programs for the build machine in ANECC_EXECUTABLE and the like.
function(_anecc_program result name)
  string(TOUPPER "${name}_EXECUTABLE" override)
  if(${override})
    set(${result} "${${override}}" PARENT_SCOPE)
  else()
    set(${result} "$<TARGET_FILE:anecc::${name}>" PARENT_SCOPE)
  endif()
endfunction()

macro(_anecc_check_arguments function)
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "${function}(${name}): unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  foreach(keyword ${arg_KEYWORDS_MISSING_VALUES} ${ARGN})
    if(NOT DEFINED arg_${keyword} AND NOT keyword MATCHES "^(DEFINES|SHAPES|KEEP|OPTIONS|DEPENDS)$")
      message(FATAL_ERROR "${function}(${name}): ${keyword} needs a value")
    endif()
  endforeach()
endmacro()

# CMake's Makefile generators (3.25, at least) escape a space twice in the name of a time stamp that
# every rule with a depfile needs, so in a subfolder with a space Make would stop for want of it.
function(_anecc_supply_misnamed_stamp name)
  file(RELATIVE_PATH folder "${CMAKE_BINARY_DIR}" "${CMAKE_CURRENT_BINARY_DIR}")
  if(CMAKE_GENERATOR MATCHES "Makefiles" AND folder MATCHES " ")
    string(REPLACE " " "\\ " folder "${folder}/CMakeFiles/${name}.dir")
    execute_process(COMMAND sh -c [[mkdir -p "./$1" && : >>"$1/compiler_depend.ts"]] sh "${folder}"
                    WORKING_DIRECTORY "${CMAKE_BINARY_DIR}")
  endif()
endfunction()

# Whether a source looks like a decoder. To miss one costs only compiles that were not needed.
function(_anecc_is_decoder result source)
  set(found "")
  if(IS_DIRECTORY "${source}" OR source MATCHES "\\.json$")
    set(found YES)
  elseif(EXISTS "${source}")
    file(STRINGS "${source}" found REGEX "^[^#]*(checkpoint.? *:|embedding *\\()" LIMIT_COUNT 1)
  endif()
  set(${result} "${found}" PARENT_SCOPE)
endfunction()

function(anecc_add_model name)
  set(read SOURCE WEIGHTS FAMILY BASELINE)
  set(written OUTPUT REPORT)
  set(plain TARGET ALIAS ACTIVATIONS NORMS QUANTIZE CONTEXT PREFILL TOLERANCE)
  cmake_parse_arguments(PARSE_ARGV 1 arg EXCLUDE_FROM_ALL "${read};${written};${plain}"
                        "DEFINES;SHAPES;KEEP;OPTIONS;DEPENDS")
  _anecc_check_arguments(anecc_add_model SOURCE)
  if(NOT DEFINED arg_OUTPUT)
    set(arg_OUTPUT "${name}.hwx")
  endif()

  set(options)
  foreach(keyword ${read} ${written} ${plain})
    if(NOT DEFINED arg_${keyword})
      continue()
    elseif(keyword IN_LIST read)
      cmake_path(ABSOLUTE_PATH arg_${keyword} BASE_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
    elseif(keyword IN_LIST written)
      cmake_path(ABSOLUTE_PATH arg_${keyword} BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")
      cmake_path(GET arg_${keyword} PARENT_PATH folder)
      file(MAKE_DIRECTORY "${folder}")
    endif()
    if(NOT keyword STREQUAL "SOURCE")
      string(TOLOWER "--${keyword}" option)
      list(APPEND options ${option} "${arg_${keyword}}")
    endif()
  endforeach()
  list(TRANSFORM arg_DEFINES PREPEND -D)
  list(TRANSFORM arg_SHAPES PREPEND --shape=)
  list(TRANSFORM arg_KEEP PREPEND --keep=)

  # The depfile names what was read. Naming the source here too lets a rule generate it; but a
  # folder's time changes with files that were never read.
  if(NOT IS_DIRECTORY "${arg_SOURCE}")
    list(APPEND arg_DEPENDS "${arg_SOURCE}")
  endif()
  _anecc_program(compiler anecc)
  set(depfile "${CMAKE_CURRENT_BINARY_DIR}/${name}.d")
  set(made "${arg_OUTPUT}")
  set(last_command)
  string(TOLOWER "${arg_OUTPUT}" lowered)
  _anecc_is_decoder(is_decoder "${arg_SOURCE}")
  if(lowered MATCHES "\\.mlpackage$" AND is_decoder)
    # A large decoder becomes several packages, whose names are not known yet.
    set(made "${CMAKE_CURRENT_BINARY_DIR}/${name}.stamp")
    list(APPEND options --depfile-target "${made}")
    set(last_command COMMAND "${CMAKE_COMMAND}" -E touch "${made}")
  endif()
  _anecc_supply_misnamed_stamp(${name})
  add_custom_command(
    OUTPUT "${made}" ${arg_REPORT}
    COMMAND "${compiler}" "${arg_SOURCE}" ${options} ${arg_DEFINES} ${arg_SHAPES} ${arg_KEEP}
            ${arg_OPTIONS} --depfile "${depfile}" --depfile-syntax ninja
    ${last_command}
    DEPENDS "${compiler}" ${arg_DEPENDS}
    DEPFILE "${depfile}"
    COMMENT "Compiling model ${name}"
    VERBATIM)
  if(arg_EXCLUDE_FROM_ALL)
    add_custom_target(${name} DEPENDS "${made}")
  else()
    add_custom_target(${name} ALL DEPENDS "${made}")
  endif()
  if(lowered MATCHES "\\.mlpackage$") # Ninja's own cleaning fails on a folder
    set_property(DIRECTORY APPEND PROPERTY ADDITIONAL_CLEAN_FILES "${arg_OUTPUT}")
  endif()
  set_target_properties(${name} PROPERTIES ANECC_OUTPUT "${arg_OUTPUT}")
endfunction()

# The file behind MODEL, which is a target of anecc_add_model or a path.
function(_anecc_model_file result caller model)
  if(TARGET "${model}")
    get_target_property(file ${model} ANECC_OUTPUT)
    if(NOT file)
      message(FATAL_ERROR "${caller}: ${model} is not from anecc_add_model")
    endif()
  else()
    cmake_path(ABSOLUTE_PATH model BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}"
               OUTPUT_VARIABLE file)
  endif()
  set(${result} "${file}" PARENT_SCOPE)
endfunction()

function(anecc_add_output_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "MODEL;TOLERANCE;DEVICE" "INPUTS;TOKENS;EXPECT;OPTIONS")
  _anecc_check_arguments(anecc_add_output_test MODEL EXPECT)
  _anecc_model_file(model "anecc_add_output_test(${name})" "${arg_MODEL}")
  list(TRANSFORM arg_INPUTS PREPEND --input=)
  list(TRANSFORM arg_EXPECT PREPEND --expect=)
  foreach(keyword TOLERANCE DEVICE TOKENS)
    if(DEFINED arg_${keyword})
      string(TOLOWER "--${keyword}" option)
      list(JOIN arg_${keyword} , value)
      list(APPEND arg_OPTIONS ${option} "${value}")
    endif()
  endforeach()
  _anecc_program(runner anerun)
  add_test(NAME ${name} COMMAND "${runner}" "${model}" ${arg_INPUTS} ${arg_EXPECT} ${arg_OPTIONS}
           WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")
endfunction()

function(anecc_add_golden_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg HASHES "MODEL;GOLDEN" "")
  _anecc_check_arguments(anecc_add_golden_test MODEL GOLDEN)
  _anecc_model_file(model "anecc_add_golden_test(${name})" "${arg_MODEL}")
  cmake_path(ABSOLUTE_PATH arg_GOLDEN BASE_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}")

  _anecc_program(dumper anedump)
  set(command "${CMAKE_COMMAND}" "-DNAME=${name}" "-DANEDUMP=${dumper}" "-DMODEL=${model}"
      "-DGOLDEN=${arg_GOLDEN}" "-DACTUAL=${CMAKE_CURRENT_BINARY_DIR}/${name}.actual")
  if(arg_HASHES)
    list(APPEND command -DOPTION=--hashes)
  endif()
  set(script "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/anecc-golden.cmake")
  add_test(NAME ${name} COMMAND ${command} -P "${script}")
  add_custom_target(bless-${name} COMMAND ${command} -DBLESS=ON -P "${script}" VERBATIM)
  if(TARGET "${arg_MODEL}")
    add_dependencies(bless-${name} ${arg_MODEL})
  endif()
endfunction()

cmake_policy(POP)
