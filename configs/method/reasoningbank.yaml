_target_: skillos.methods.reasoningbank.ReasoningBank
