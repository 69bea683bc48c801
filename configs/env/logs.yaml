_target_: skillos.envs.logs.AgentLogs
