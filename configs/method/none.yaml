_target_: skillos.methods.base.Method
