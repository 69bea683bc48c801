_target_: skillos.envs.alfworld.AlfWorld
