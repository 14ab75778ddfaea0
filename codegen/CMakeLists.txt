anecc_component(codegen USES anecc_ir anecc_hw)
