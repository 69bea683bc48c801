_target_: skillos.envs.sql.Sql
