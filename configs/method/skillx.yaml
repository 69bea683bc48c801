_target_: skillos.methods.skillx.SkillX
