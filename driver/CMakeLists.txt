anecc_component(driver USES anecc_frontend anecc_passes anecc_codegen anecc_runtime
                EXCEPT anecc anerun anedump)

# anecc_driver is for our own programs and tests; libanecc is the same code for everyone else,
# who include <anecc.h> from a folder that has none of our other headers.
configure_file(anecc.h include/anecc.h COPYONLY)
add_library(libanecc SHARED anecc.c)
add_library(anecc::libanecc ALIAS libanecc)
target_link_libraries(libanecc PRIVATE anecc_driver)
target_include_directories(libanecc INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}/include>"
                           "$<INSTALL_INTERFACE:include>")
set_target_properties(libanecc PROPERTIES OUTPUT_NAME anecc VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR})

foreach(program anecc anerun anedump)
  add_subdirectory(${program})
  add_executable(anecc::${program} ALIAS ${program})
endforeach()
