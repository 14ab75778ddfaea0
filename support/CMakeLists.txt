find_package(Iconv REQUIRED) # part of the C library, except on macOS
anecc_component(support USES Iconv::Iconv)
