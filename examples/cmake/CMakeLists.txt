# Compiles a model as part of a build, and pins its descriptors and weights.
#
#     cmake -S examples/cmake -B model-build -DCMAKE_PREFIX_PATH=WHERE_ANECC_IS_INSTALLED
#     cmake --build model-build
cmake_minimum_required(VERSION 3.20)
project(models LANGUAGES C)

find_package(anecc 0.1 REQUIRED)
anecc_add_model(mlp SOURCE ../mlp.yaml TARGET m3 REPORT mlp.html)

# Build the target bless-mlp-descriptors once to write mlp.golden; ctest then compares with it.
enable_testing()
anecc_add_golden_test(mlp-descriptors MODEL mlp GOLDEN mlp.golden HASHES)
