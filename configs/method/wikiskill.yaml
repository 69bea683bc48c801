_target_: skillos.methods.wikiskill.WikiSkill
