# find_package(anecc): the programs anecc::anecc, anecc::anerun and anecc::anedump, the libraries
# anecc::ane_rt and anecc::libanecc, anecc_add_model and anecc_add_golden_test.
if(CMAKE_VERSION VERSION_LESS 3.20)
  set(anecc_FOUND FALSE)
  set(anecc_NOT_FOUND_MESSAGE "anecc needs CMake 3.20, the first to read depfiles for Make")
  return()
endif()
include("${CMAKE_CURRENT_LIST_DIR}/anecc-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/anecc-functions.cmake")
