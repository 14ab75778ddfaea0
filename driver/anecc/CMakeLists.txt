add_executable(anecc main.c)
target_link_libraries(anecc PRIVATE anecc_driver)
# Until every part is there, calling one that is missing crashes.
set(missing "${CMAKE_CURRENT_BINARY_DIR}/missing.ld")
file(WRITE "${missing}" "")
foreach(name write_coreml evaluate_constant weights_open weights_read weights_report)
  file(APPEND "${missing}" "PROVIDE(${name} = 0);\n")
endforeach()
target_link_options(anecc PRIVATE "${missing}")
