# What other projects see of this one: targets under anecc::, the installed tree, and the .deb.
# Both find_package and FetchContent end with the same targets and functions.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(here "${CMAKE_CURRENT_LIST_DIR}")
set(programs anecc anerun anedump)
set(libraries libanecc ane_rt)

# The public headers get a folder of their own, so that no private one is on a user's path.
foreach(header driver/anecc.h runtime/ane_rt.h)
  get_filename_component(name ${header} NAME)
  configure_file("${PROJECT_SOURCE_DIR}/${header}" "${PROJECT_BINARY_DIR}/include/${name}" COPYONLY)
  list(APPEND public_headers "${PROJECT_SOURCE_DIR}/${header}")
endforeach()

# The number in the sonames. It rises only when a program built against an older header would break.
set(abi_version 0)
foreach(library ${libraries})
  set_target_properties(${library} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${abi_version})
  set_property(TARGET ${library} PROPERTY INTERFACE_INCLUDE_DIRECTORIES
               "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>"
               "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
  add_library(anecc::${library} ALIAS ${library})
endforeach()
foreach(program ${programs})
  add_executable(anecc::${program} ALIAS ${program})
endforeach()
include("${here}/anecc-functions.cmake")

if(NOT ANECC_INSTALL)
  return()
endif()

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/anecc")
set(staging "${PROJECT_BINARY_DIR}/package")
install(TARGETS ${programs} ${libraries} EXPORT anecc-targets)
install(EXPORT anecc-targets NAMESPACE anecc:: DESTINATION "${package_dir}")
install(FILES ${public_headers} TYPE INCLUDE)
write_basic_package_version_file("${staging}/anecc-config-version.cmake"
                                 COMPATIBILITY SameMinorVersion)
install(FILES "${here}/anecc-config.cmake" "${staging}/anecc-config-version.cmake"
              "${here}/anecc-functions.cmake" "${here}/anecc-golden.cmake"
        DESTINATION "${package_dir}")

# The .pc files find the tree from their own place, since --prefix can move it after this runs.
function(anecc_install_pkg_config pc_name pc_description)
  set(folder "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig")
  file(RELATIVE_PATH pc_includedir "${folder}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  configure_file("${here}/library.pc.in" "${staging}/${pc_name}.pc" @ONLY)
  install(FILES "${staging}/${pc_name}.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endfunction()
anecc_install_pkg_config(anecc "Compiles models for Apple's Neural Engine")
anecc_install_pkg_config(ane_rt "Runs compiled models on Apple's Neural Engine, or an emulator")

install(DIRECTORY "${PROJECT_SOURCE_DIR}/docs/man/" DESTINATION "${CMAKE_INSTALL_MANDIR}/man1"
        FILES_MATCHING PATTERN "*.1")
install(FILES "${PROJECT_SOURCE_DIR}/README.md" TYPE DOC)
install(FILES "${PROJECT_SOURCE_DIR}/LICENSE" TYPE DOC RENAME copyright)
install(DIRECTORY "${PROJECT_SOURCE_DIR}/docs" "${PROJECT_SOURCE_DIR}/examples" TYPE DOC
        PATTERN man EXCLUDE PATTERN __pycache__ EXCLUDE PATTERN "*.hwx" EXCLUDE)

if(anecc_is_top_level)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "The anecc authors")
  set(CPACK_PACKAGE_DESCRIPTION "Compiles YAML graphs, .ang programs and Hugging Face checkpoints
to .hwx, .anec and Core ML, and runs .hwx files through the Linux driver or
on an emulator.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION devel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
  set(CPACK_SOURCE_IGNORE_FILES "/\\\\.git/;/build[^/]*/")
  include(CPack)
endif()
