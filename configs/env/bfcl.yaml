_target_: skillos.envs.bfcl.Bfcl
