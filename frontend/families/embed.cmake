# Writes OUTPUT, a C file that holds every .ang file of FOLDER. Each is the family of the
# model_type that it is named after, but for decoder.ang, which they all import.
file(GLOB files RELATIVE "${FOLDER}" "${FOLDER}/*.ang")
set(code "#include \"frontend/families/families.h\"\n\nconst struct built_in_file built_in_files[] = {\n")
foreach(file ${files})
  get_filename_component(name "${file}" NAME_WLE)
  string(COMPARE NOTEQUAL "${name}" decoder is_family)
  file(READ "${FOLDER}/${file}" bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  string(APPEND code "    {\"${name}\", \"<built in>/${file}\", ${is_family},\n"
                     "     (const unsigned char[]){${bytes}0}},\n")
endforeach()
file(WRITE "${OUTPUT}" "${code}    {0},\n};\n")
