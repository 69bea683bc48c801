_target_: skillos.methods.assay.Assay
