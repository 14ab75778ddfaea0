anecc_component(hw USES anecc_support)
