anecc_component(frontend USES anecc_ir)
