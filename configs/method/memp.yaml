_target_: skillos.methods.memp.MemP
