find_package(BISON 3.6 REQUIRED)
find_package(FLEX 2.6 REQUIRED)
pkg_check_modules(ANECC_YAML REQUIRED IMPORTED_TARGET GLOBAL yaml-0.1)
pkg_check_modules(ANECC_JANSSON REQUIRED IMPORTED_TARGET GLOBAL jansson)

anecc_component(frontend USES anecc_ir PkgConfig::ANECC_YAML PkgConfig::ANECC_JANSSON)

set(made "${CMAKE_CURRENT_BINARY_DIR}")
bison_target(ang_parser ang/parser.y "${made}/parser.c" DEFINES_FILE "${made}/parser.h"
             COMPILE_FLAGS "-Wall -Werror=conflicts-sr -Werror=conflicts-rr")
flex_target(ang_scanner ang/scanner.l "${made}/scanner.c")
add_flex_bison_dependency(ang_scanner ang_parser)
# The skeletons of flex and bison are not written for these warnings.
set_source_files_properties("${made}/parser.c" "${made}/scanner.c" PROPERTIES COMPILE_OPTIONS
  "-Wno-conversion;-Wno-sign-conversion;-Wno-sign-compare;-Wno-unused-parameter;-Wno-unused-but-set-variable")

file(GLOB families CONFIGURE_DEPENDS families/*.ang)
add_custom_command(OUTPUT "${made}/families.c"
  COMMAND "${CMAKE_COMMAND}" "-DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/families"
          "-DOUTPUT=${made}/families.c" -P "${CMAKE_CURRENT_SOURCE_DIR}/families/embed.cmake"
  DEPENDS ${families} families/embed.cmake VERBATIM)

target_sources(anecc_frontend PRIVATE ${BISON_ang_parser_OUTPUTS} ${FLEX_ang_scanner_OUTPUTS}
               "${made}/families.c")
target_include_directories(anecc_frontend PRIVATE "${made}")

# The C that protobuf-c makes of our schema for ONNX.
pkg_check_modules(ANECC_PROTOBUF REQUIRED IMPORTED_TARGET GLOBAL libprotobuf-c)
find_program(ANECC_PROTOC NAMES protoc-c protoc REQUIRED)
set(schema "${made}/onnx/onnx_schema.pb-c")
file(MAKE_DIRECTORY "${made}/onnx")
add_custom_command(OUTPUT "${schema}.c" "${schema}.h"
  COMMAND "${ANECC_PROTOC}" "--c_out=${made}/onnx" onnx_schema.proto
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/onnx" DEPENDS onnx/onnx_schema.proto VERBATIM)
target_sources(anecc_frontend PRIVATE "${schema}.c" "${schema}.h")
target_include_directories(anecc_frontend SYSTEM PRIVATE "${made}/onnx")
target_link_libraries(anecc_frontend PUBLIC PkgConfig::ANECC_PROTOBUF)
