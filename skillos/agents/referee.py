"""The referee: the judge's model marking a reply against a reference answer, for `env.grader=judge`."""

from skillos import seeds
from skillos.agents.judges import Ruling
from skillos.agents.prompt import Prompt
from skillos.agents.structured import ask
from skillos.errors import Fault
from skillos.llm.roles import Models


class ModelReferee:
    def __init__(self, models: Models) -> None:
        self.model, self.budget = models["judge"], models.config.judge.max_prompt_tokens
        self.prompt = Prompt("reasoning/referee")

    async def __call__(self, question: str, reference: str, reply: str) -> bool:
        long = {"reply": reply, "question": question, "reference": reference}
        messages = self.prompt.fit(self.model, self.budget, long)
        ruling, _ = await ask(self.model, messages, Ruling, seeds.derive(question, reply))
        if ruling is None:  # the truth is then unknown, which is not the executor's failure
            raise Fault("the judge gave no readable mark for env.grader=judge")
        return ruling.success
