# The target `bless`, of golden/, also rewrites the expected part of each case.
add_custom_target(bless-passes COMMAND "${CMAKE_COMMAND}" -E env ANECC_BLESS=1
                  $<TARGET_FILE:test.passes.cases> VERBATIM)
add_dependencies(bless-passes test.passes.cases)
add_dependencies(bless bless-passes)
