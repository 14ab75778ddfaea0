set(check "${CMAKE_CURRENT_SOURCE_DIR}/check.sh")
foreach(name includes circles generations)
  add_test(NAME structure.${name} COMMAND "${check}" ${name})
endforeach()

# The headers see what the files of all our libraries do, the generated ones included.
set(folders "")
foreach(library frontend codegen runtime driver)
  list(APPEND folders "$<TARGET_PROPERTY:anecc_${library},INCLUDE_DIRECTORIES>")
endforeach()
add_test(NAME structure.headers COMMAND_EXPAND_LISTS
         COMMAND "${check}" headers "${CMAKE_C_COMPILER}" -std=c11 -Wall -Werror
                 "-D$<JOIN:$<TARGET_PROPERTY:anecc_options,INTERFACE_COMPILE_DEFINITIONS>,;-D>"
                 "-I$<JOIN:${folders},;-I>")

add_test(NAME structure.manual
         COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/manual.sh" "${PROJECT_BINARY_DIR}/bin")
