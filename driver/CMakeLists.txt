pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)
anecc_component(driver USES anecc_frontend anecc_passes anecc_codegen PkgConfig::JANSSON)

# The program links once the passes and the planner exist.
if(EXISTS "${PROJECT_SOURCE_DIR}/passes/passes.c" AND EXISTS "${PROJECT_SOURCE_DIR}/codegen/plan.c")
  set(anecc_can_link TRUE)
else()
  set_source_files_properties(pipeline.c PROPERTIES HEADER_FILE_ONLY TRUE)
endif()

# One folder a program.
file(GLOB programs CONFIGURE_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/*/CMakeLists.txt")
foreach(program ${programs})
  get_filename_component(folder "${program}" DIRECTORY)
  add_subdirectory("${folder}")
endforeach()
