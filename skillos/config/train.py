"""Settings of training and its rewards. The defaults are the paper's, but for `compression_over`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from skillos.config.base import Pluggable, Settings


class CustomTerm(Settings):
    """Any further keys go to its `_target_`."""

    model_config = ConfigDict(extra="allow")

    target: str = Field(alias="_target_")
    """A class whose instances are called with a record and a seed, and give that task's score."""
    weight: float = 1.0
    """At 0 it is not built."""
    delay: NonNegativeInt = 0
    """Tasks that pass before a curation can affect the score: 1 if it is about the next episode."""


class Rewards(Settings):
    task: float = 1.0
    """Weight of success on every task but a group's first."""
    truth: bool | None = None
    """Whether that is the true outcome or the judge's verdict. Default: as `judge.truth`."""
    replay: float = 0.0
    """Weight of the rise in the executor's log-probability of a solution, in nats per action."""
    function_call: float = 1.0
    """Weight of the share of calls that are valid."""
    content: float = 0.1
    """Weight of the content judge's verdicts."""
    compression: float = 0.05
    """Weight of one minus the repository's tokens over `compression_over`."""
    compression_over: Literal["budget", "prompt"] = "budget"
    """`budget` is `curator.max_prompt_tokens`. `prompt`, the paper's, is the prompt's real length."""
    silence: Annotated[float, Field(ge=0, le=1)] = 0.0
    """The `function_call` score of a reply with no call. At 0, declining to edit is penalised."""
    custom: dict[str, CustomTerm] = Field(default_factory=dict)
    """Your own terms, by name."""


class Lora(Settings):
    rank: PositiveInt = 16
    """Rank of the adapter on every linear layer."""
    alpha: PositiveFloat = 32
    """The adapter's output is scaled by alpha / rank."""


class WarmStart(Settings):
    steps: NonNegativeInt = 0
    """Steps of supervised fine-tuning (SFT) before GRPO."""
    batch: PositiveInt = 8
    """Demonstrations per step."""
    learning_rate: PositiveFloat = 1e-5
    """Its peak; it falls linearly to zero."""
    calls: list[Literal["insert", "update", "delete"]] = Field(default=["insert"], min_length=1)
    """The calls that the environment's examples show. Each is drawn at random, whatever the result."""
    path: Path | None = None
    """JSON Lines of `messages` that end with the curator's reply. Default: the environment's examples."""


class Advantage(Pluggable):
    target: str | None = Field(default=None, alias="_target_")
    """Your own function from a group's returns to its advantages. Further keys are its keywords."""
    normalize: bool = False
    """Divide by the group's standard deviation, as the first GRPO did. It blows up tiny differences."""


class Loss(Pluggable):
    target: str | None = Field(default=None, alias="_target_")
    """Your own loss per token, in place of the clipped one. Further keys are its keywords."""


class Train(Settings):
    method: Literal["skillos", "briefing"] = "skillos"
    """What the model `curator` learns: to edit skills after a task, or to write a briefing before one."""
    init: str | None = None
    """A trained curator to go on from: a run, a checkpoint, an export or a hub id."""
    steps: NonNegativeInt = 60
    """GRPO steps."""
    groups: PositiveInt = 32
    """Task groups per step."""
    rollouts: Annotated[int, Field(ge=2)] = 8
    """Rollouts per group, or with `estimator=branch` the curations sampled at each point of a stream."""
    estimator: Literal["rollout", "branch"] | dict[str, Any] = "rollout"
    """`rollout`, the paper's, compares whole streams; `branch`, curations of one episode. Or a `_target_`."""
    probes: PositiveInt = 3
    """With `estimator=branch`, how many of the tasks whose recall the curations change are played."""
    learning_rate: PositiveFloat = 1e-6
    """Its peak, for AdamW without weight decay."""
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    """After the warm-up, `linear` and `cosine` fall towards zero at `train.steps`."""
    warmup_steps: NonNegativeInt = 0
    """Steps over which the learning rate rises to its peak."""
    epochs: PositiveInt = 1
    """Updates on each step's rollouts. The ratio is 1 in the first, so `clip` acts from the second on."""
    clip: PositiveFloat = 0.2
    """How far the probability ratio may move from 1 and still earn a gradient."""
    clip_high: PositiveFloat | None = None
    """The same for a ratio above 1, as in DAPO. Default: `clip`."""
    kl: NonNegativeFloat = 0.001
    """Weight of the KL divergence from the reference model, which is the policy at step 0."""
    max_grad_norm: PositiveFloat = 1.0
    """A longer gradient is scaled down to this."""
    credit: Literal["rollout", "step"] = "rollout"
    """`rollout` gives every curation its rollout's advantage; `step` only what came after it."""
    discount: Annotated[float, Field(gt=0, le=1)] = 1.0
    """With `credit=step`, the factor per task of distance. Below 1 it trades bias for variance."""
    advantage: Advantage = Advantage()
    loss: Loss = Loss()
    redraws: NonNegativeInt = 0
    """How often a group whose rewards all tie is replaced by another, as in DAPO's dynamic sampling."""
    common_seeds: bool = False
    """One executor seed per task position across a group, so that rewards differ through the skills."""
    share_episodes: bool = False
    """Play once what a group's rollouts share: the first task, and any same task, skills and seed."""
    overlap: bool = False
    """Play the next step's rollouts during this step's update, validation and save."""
    steps_ahead: Annotated[int, Field(ge=1, le=2)] = 1
    """With `overlap` on verl, the steps that play at once. At 2 a curation may be one step off policy."""
    lora: Lora | None = None
    """Train an adapter in place of the full weights."""
    micro_batch_tokens: PositiveInt = 4096
    """Tokens per forward pass. A longer sequence gets a pass of its own."""
    gradient_checkpointing: bool = False
    """Recompute activations in the backward pass, to save memory."""
    warm_start: WarmStart = WarmStart()
    library: Path | None = None
    """A folder of skills that every rollout and test stream starts from. Default: none."""
    validate_every: NonNegativeInt = 10
    """Steps between validations, which choose the best checkpoint. At 0 the last one is taken."""
    validation_streams: PositiveInt = 1
    """Streams of validation tasks each time."""
    validation_tasks: PositiveInt | None = None
    """Tasks per validation stream. They are played one after another. Default: as in a test stream."""
    test: bool = True
    """False ends after the last step, so that a smaller job can do the test."""
    save_every: PositiveInt = 1
    """Steps between checkpoints."""
    keep: Literal["best", "validated"] = "best"
    """Checkpoints kept beside the first and the last two: the best one, or each validated one."""
    token_budget: PositiveInt | None = None
    """Tokens of all roles, over every resume, after which no further step or test episode starts."""
