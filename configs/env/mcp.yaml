_target_: skillos.envs.mcp.McpTable
label: mcp
