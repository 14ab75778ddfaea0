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
