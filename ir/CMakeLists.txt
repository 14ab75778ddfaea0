anecc_component(ir USES anecc_support)
