pkg_check_modules(ANECC_XXHASH REQUIRED libxxhash>=0.8)
anecc_component(container USES anecc_hw)
target_include_directories(anecc_container SYSTEM PUBLIC ${ANECC_XXHASH_INCLUDE_DIRS})
