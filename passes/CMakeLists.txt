anecc_component(passes USES anecc_ir anecc_hw)
