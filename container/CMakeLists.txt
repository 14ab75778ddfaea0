anecc_component(container USES anecc_hw)
