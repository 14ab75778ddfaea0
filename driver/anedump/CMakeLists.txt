add_executable(anedump main.c dump.c hashes.c)
target_link_libraries(anedump PRIVATE anecc_driver)
