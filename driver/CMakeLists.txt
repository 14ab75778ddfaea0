anecc_component(driver USES anecc_frontend anecc_passes anecc_codegen)

# One folder a program.
file(GLOB programs CONFIGURE_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/*/CMakeLists.txt")
foreach(program ${programs})
  get_filename_component(folder "${program}" DIRECTORY)
  add_subdirectory("${folder}")
endforeach()
