anecc_component(support)
