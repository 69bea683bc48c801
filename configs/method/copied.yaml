_target_: skillos.methods.controls.Copied
