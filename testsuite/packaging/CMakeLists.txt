# These use anecc from outside, as another project would. A sanitized or foreign build is of no
# use to such a project.
if(ANECC_SANITIZE OR CMAKE_CROSSCOMPILING OR NOT ANECC_INSTALL)
  return()
endif()
set(names fetch)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux") # these read ELF files
  list(APPEND names install deb)
endif()
foreach(name ${names})
  add_test(NAME packaging.${name} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/${name}.sh" "${PROJECT_BINARY_DIR}")
  set_tests_properties(packaging.${name} PROPERTIES SKIP_RETURN_CODE 77 LABELS packaging
                       RESOURCE_LOCK install_manifest)
endforeach()
set_tests_properties(packaging.fetch PROPERTIES COST 100) # the longest of all, so start it first
