# anecc_runtime is for our own programs and tests; ane_rt is the same code for everyone else.
anecc_component(runtime USES anecc_container EXCEPT drm)
if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  target_sources(anecc_runtime PRIVATE drm/linux.c drm/submit.c)
else()
  target_sources(anecc_runtime PRIVATE drm/absent.c)
endif()

# Users include <ane_rt.h> from a folder that has none of our other headers.
configure_file(ane_rt.h include/ane_rt.h COPYONLY)
add_library(ane_rt SHARED $<TARGET_OBJECTS:anecc_runtime>)
add_library(anecc::ane_rt ALIAS ane_rt)
target_link_libraries(ane_rt PRIVATE anecc_container)
target_include_directories(ane_rt INTERFACE "$<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}/include>"
                           "$<INSTALL_INTERFACE:include>")
set_target_properties(ane_rt PROPERTIES LINKER_LANGUAGE C VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR})

if(ANECC_BUILD_TESTS AND CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_library(fake_ane MODULE drm/fake/fake_ane.c drm/fake/firmware.c)
  target_link_libraries(fake_ane PRIVATE anecc_runtime)
endif()
