_target_: skillos.methods.controls.Shuffled
