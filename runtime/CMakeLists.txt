anecc_component(runtime USES anecc_hw)
