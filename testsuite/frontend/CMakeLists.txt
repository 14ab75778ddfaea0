# The target `bless`, of golden/, also rewrites the manual's table of ONNX operators.
add_custom_target(bless-onnx COMMAND "${CMAKE_COMMAND}" -E env ANECC_BLESS=1
                  $<TARGET_FILE:test.frontend.onnx_table> VERBATIM)
add_dependencies(bless-onnx test.frontend.onnx_table)
cmake_language(DEFER DIRECTORY "${PROJECT_SOURCE_DIR}" CALL add_dependencies bless bless-onnx)
