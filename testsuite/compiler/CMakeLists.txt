# For the C that protobuf-c makes of the Core ML schema.
target_include_directories(test.compiler.coreml SYSTEM PRIVATE "${PROJECT_BINARY_DIR}/codegen")
