add_executable(anerun main.c session.c graph.c decoder.c compare.c expect.c guard.c ../format.c)
target_link_libraries(anerun PRIVATE anecc_runtime)
configure_file(anecc-hardware-check "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/anecc-hardware-check" COPYONLY)
