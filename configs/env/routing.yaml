_target_: skillos.envs.routing.Routing
