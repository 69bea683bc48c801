"""The proposer: an agent that reads files of the workspace, then proposes one change to one skill."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pydantic import Field, ValidationError

from skillos.errors import InputError
from skillos.methods.builder import Answer, Builder
from skillos.methods.wikiskill.workspace import IMPACT, INDEX, Patch, Workspace, patched
from skillos.skills import Skill
from skillos.skills.calls import Call, format_call, parse_calls

MAX_MALFORMED_IN_A_ROW = 3


class Proposal(Answer):
    action: Literal["create", "patch", "no_action"]
    name: str = ""
    description: str = ""
    body: str = ""
    patches: list[Patch] = Field(default_factory=list)
    purpose: str = ""

    def skill(self, skills: Mapping[str, Skill]) -> Skill:
        """The skill as it would be afterwards, or an `InputError` if the proposal cannot apply."""
        if self.action == "create":
            new = Skill.create(self.name, self.description, self.body)
            if new.name in skills:
                raise InputError(f"there is already a skill '{new.name}'")
            return new
        if self.name not in skills:
            raise InputError(f"there is no skill {self.name[:80]!r}")
        # Only the description and body are the proposer's to set: other keys could grant a skill tools.
        draft = Skill.parse(patched(skills[self.name].text, self.patches), self.name)
        if (new := Skill.create(self.name, draft.description, draft.body)) == skills[self.name]:
            raise InputError("the patch changes nothing")
        return new


@dataclass
class Proposer:
    builder: Builder
    space: Workspace
    sees_wiki: bool
    must_read: int
    """Different trajectories, before `finish` is allowed."""
    _read: set[str] = field(default_factory=set)

    async def propose(self, outcomes: Sequence[str], turns: int) -> Proposal | None:
        """None if it runs out of turns, or keeps giving replies that hold no usable call."""
        steps: list[str] = []
        in_a_row = 0
        for turn in range(turns):
            calls = parse_calls(await self._reply(steps, outcomes, turns - turn))
            results = [self._run(call) for call in calls or [Call(error="the reply held no tool call")]]
            malformed = any(isinstance(result, InputError) for result in results)
            self.builder.count(malformed)
            for call, result in zip(calls or [Call()], results, strict=True):
                if isinstance(result, Proposal):
                    return result
                asked = format_call(call.tool, call.arguments) if call.tool else "(no call)"
                asked = asked.encode(errors="replace").decode()
                steps.append(f"{asked}\n{'Error' if isinstance(result, InputError) else 'Result'}: {result}")
            if (in_a_row := in_a_row + 1 if malformed else 0) == MAX_MALFORMED_IN_A_ROW:
                break
        return None

    async def _reply(self, steps: Sequence[str], outcomes: Sequence[str], left: int) -> str:
        long = {
            "steps": "\n\n".join(steps),
            "outcomes": "\n".join(outcomes),
            "skills": "\n".join(self.space.under("skills")),
            "wiki": f"{self.space.files[INDEX]}\n{self.space.files[IMPACT]}" if self.sees_wiki else "",
        }
        reply = await self.builder.reply(
            "wikiskill/proposer", long, must_read=self.must_read, left=left, sees_wiki=self.sees_wiki
        )
        return reply.text

    def _run(self, call: Call) -> Proposal | str | InputError:
        """A proposal, the answer to a well-formed call, or what is wrong with the call."""
        if call.error:
            return InputError(call.error)
        if call.tool == "read_file" and isinstance(path := call.arguments.get("path"), str):
            return self._read_file(path)
        if call.tool != "finish":
            return InputError("the tools are read_file, which takes a path, and finish")
        try:
            proposal = Proposal.model_validate(call.arguments)
        except ValidationError as error:
            problem = error.errors()[0]
            return InputError(f"{'.'.join(map(str, problem['loc']))}: {problem['msg']}")
        if len(self._read) < self.must_read:
            return f"Not yet: read {self.must_read - len(self._read)} more of the trajectories first."
        return proposal

    def _read_file(self, asked: str) -> str:
        path = self.space.find(asked)
        if path is None or (path.startswith("wiki/") and not self.sees_wiki):
            return f"There is no file {json.dumps(asked[:200])} in the workspace."
        if path.startswith("raw/"):
            self._read.add(path)
        return self.space.files[path]
