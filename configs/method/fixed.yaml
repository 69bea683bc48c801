_target_: skillos.methods.controls.Fixed
