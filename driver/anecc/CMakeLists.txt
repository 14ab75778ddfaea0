add_executable(anecc main.c)
target_link_libraries(anecc PRIVATE anecc_driver)
