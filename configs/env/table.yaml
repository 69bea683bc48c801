_target_: skillos.envs.questions.Table
