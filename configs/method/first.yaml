_target_: skillos.methods.ceiling.First
