# The faked driver exists only on Linux; elsewhere the tests that need it skip.
if(TARGET fake_ane)
  foreach(test test.runtime.driver test.runtime.firmware)
    add_dependencies(${test} fake_ane)
    target_link_libraries(${test} PRIVATE ${CMAKE_DL_LIBS})
    target_compile_definitions(${test} PRIVATE FAKE_ANE="$<TARGET_FILE:fake_ane>")
  endforeach()
endif()

add_executable(run_model "${PROJECT_SOURCE_DIR}/examples/run_model.c")
target_link_libraries(run_model PRIVATE anecc_options anecc::ane_rt)
add_dependencies(test.runtime.driver run_model)
target_compile_definitions(test.runtime.driver PRIVATE RUN_MODEL="$<TARGET_FILE:run_model>")
