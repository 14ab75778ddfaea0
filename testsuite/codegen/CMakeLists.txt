# The target `bless`, of golden/, also rewrites the steps that each case expects.
add_custom_target(bless-steps COMMAND "${CMAKE_COMMAND}" -E env ANECC_BLESS=1
                  $<TARGET_FILE:test.codegen.steps> VERBATIM)
add_dependencies(bless-steps test.codegen.steps)
cmake_language(DEFER DIRECTORY "${PROJECT_SOURCE_DIR}" CALL add_dependencies bless bless-steps)
