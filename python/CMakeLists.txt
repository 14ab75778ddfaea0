# What the wheel carries besides pyanecc/. A wheel holds no links, so each library has one name,
# which is the same on every system.
install(FILES $<TARGET_FILE:libanecc> DESTINATION pyanecc RENAME libanecc.so)
install(FILES $<TARGET_FILE:ane_rt> DESTINATION pyanecc RENAME libane_rt.so)
install(TARGETS anecc anerun anedump DESTINATION "${SKBUILD_SCRIPTS_DIR}")
