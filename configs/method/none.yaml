_target_: skillos.methods.Method
