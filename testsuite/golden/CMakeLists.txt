# Each model's descriptors are pinned for every target, with the functions that users get.
# `cmake --build build --target bless` rewrites them, and the manual's table of operations.
add_custom_target(bless COMMAND "${CMAKE_COMMAND}" -E env ANECC_BLESS=1
                  $<TARGET_FILE:test.compiler.operation_table> VERBATIM)
add_dependencies(bless test.compiler.operation_table)

# It also rewrites each chip's list of recorded forms. The rest is made by a compiler that has those
# lists in it, so run it a second time if one changes.
add_custom_target(bless-forms COMMAND "${CMAKE_COMMAND}" -E env ANECC_BLESS=1
                  $<TARGET_FILE:test.conformance.forms> VERBATIM)
add_dependencies(bless-forms test.conformance.forms)
add_dependencies(bless bless-forms)

foreach(source mlp.yaml image.ang attention.yaml)
  cmake_path(GET source STEM model)
  foreach(target m1 m2 m3 m4)
    set(name golden.${model}.${target})
    anecc_add_model(${name}.model SOURCE ${source} TARGET ${target} OPTIONS -q)
    anecc_add_golden_test(${name} MODEL ${name}.model GOLDEN ${model}.${target}.txt)
    add_dependencies(bless bless-${name})
  endforeach()
endforeach()
