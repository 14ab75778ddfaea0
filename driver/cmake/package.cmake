# The installed tree, with its CMake package and pkg-config files, and the .deb.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(here "${CMAKE_CURRENT_LIST_DIR}")
set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/anecc")
set(staging "${PROJECT_BINARY_DIR}/package")
install(TARGETS anecc anerun anedump libanecc ane_rt EXPORT anecc-targets
        INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(EXPORT anecc-targets NAMESPACE anecc:: DESTINATION "${package_dir}")
install(PROGRAMS "${PROJECT_SOURCE_DIR}/driver/anerun/anecc-hardware-check" TYPE BIN)
install(FILES "${PROJECT_SOURCE_DIR}/driver/anecc.h" "${PROJECT_SOURCE_DIR}/runtime/ane_rt.h"
        TYPE INCLUDE)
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
