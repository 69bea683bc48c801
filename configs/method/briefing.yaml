_target_: skillos.methods.briefing.Briefing
