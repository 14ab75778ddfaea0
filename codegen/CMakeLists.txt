anecc_component(codegen USES anecc_ir anecc_container)

# The Core ML writer, and the C that protobuf-c makes of its schema.
pkg_check_modules(ANECC_PROTOBUF REQUIRED IMPORTED_TARGET GLOBAL libprotobuf-c)
find_program(ANECC_PROTOC NAMES protoc-c protoc REQUIRED)
set(schema "${CMAKE_CURRENT_BINARY_DIR}/schema.pb-c")
add_custom_command(OUTPUT "${schema}.c" "${schema}.h"
  COMMAND "${ANECC_PROTOC}" "--c_out=${CMAKE_CURRENT_BINARY_DIR}" schema.proto
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/coreml" DEPENDS coreml/schema.proto VERBATIM)

target_sources(anecc_codegen PRIVATE "${schema}.c" "${schema}.h")
target_include_directories(anecc_codegen SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(anecc_codegen PUBLIC PkgConfig::ANECC_PROTOBUF PkgConfig::ANECC_JANSSON)
