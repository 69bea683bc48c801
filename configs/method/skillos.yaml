_target_: skillos.methods.skillos.SkillOS
