"""`summary.json`, as types. Shares run from 0 to 1, and a figure that was not measured is None."""

from pydantic import BaseModel

from skillos.llm import Usage
from skillos.stream.records import Arm

FORMAT = 1
NO_MEMORY = "none"
MACRO = "macro average"


class Row(BaseModel):
    env: str
    executor: str
    method: str

    @property
    def arm(self) -> Arm:
        return Arm(self.env, self.executor, self.method)


class Result(Row):
    """What one method did on one benchmark with one executor."""

    step: int | None = None
    """The training step of the curator."""
    success: float | None = None
    """The true outcome of the games that were played. `ci_low` and `ci_high` end its 95% interval."""
    ci_low: float | None = None
    ci_high: float | None = None
    replay: float | None = None
    """A proxy: the executor's log-probability of a known solution, in nats per action."""
    replay_ci_low: float | None = None
    replay_ci_high: float | None = None
    agreement: float | None = None
    """A proxy: the share of a known solution's steps that the executor would choose."""
    agreement_ci_low: float | None = None
    agreement_ci_high: float | None = None
    played: int = 0
    episodes: int = 0
    """Tasks that are not missing, whether they were played or read from a log."""
    missing: int = 0
    streams: list[float | None] = []
    """Success in each stream."""
    family_success: float | None = None
    """The mean of `families`, which has success by task family."""
    families: dict[str, float | None] = {}
    score: float | None = None
    steps: float | None = None
    k: int = 0
    avg_at_k: float | None = None
    pass_at_k: float | None = None
    unparsable: float | None = None
    """The share of the executor's replies in which no action could be read."""
    cut: float | None = None
    """The share of its replies that reached `executor.max_tokens`."""
    overflows: int = 0
    tokens: dict[str, Usage] = {}
    tokens_per_task: float | None = None
    prepare_tokens: int = 0
    """Spent on building a library before the test."""
    judge: dict[str, int] = {}
    """Its verdicts against the truth, such as `false_success`."""
    counts: dict[str, int] = {}
    replies: int = 0
    """Of the curator or the builder. `malformed` is the share that could not be used as written."""
    malformed: float | None = None
    calls: dict[str, int] = {}
    repo_size: float | None = None
    with_skill: float | None = None
    success_with_skill: float | None = None
    skills_per_task: float | None = None
    skill_words: float | None = None
    skills_retrieved: float | None = None
    """Of the skills that a stream ever held, the share that reached a task."""
    after_change: float | None = None
    """Success on the tasks after a stream's first change of rules."""
    after_change_ci_low: float | None = None
    after_change_ci_high: float | None = None
    recovery: float | None = None
    """Tasks from a change until three of four in a row succeed."""
    wrong_recalled: float | None = None
    """The share of the recalled skills that were wrong for their task."""
    repeats: float | None = None
    """Skills at a stream's end that repeat another."""
    sizes: list[float] = []
    """The repository's size after each tenth of a stream."""


class Comparison(Row):
    """A method against a control, on the tasks that both have a result for. Holm's correction is applied."""

    control: str
    difference: float
    ci_low: float
    ci_high: float
    p: float
    significant: bool
    detectable: float | None
    """The smallest true difference that a run like this would find four times in five."""
    pairs: int
    conditional: bool
    """Whether it rests on tasks and not on streams, and so holds only for the libraries of this run."""


class Summary(BaseModel):
    format: int = FORMAT
    control: str = NO_MEMORY
    """The row that the tables' gains are over."""
    planted: bool = False
    """Whether the streams started with bad skills."""
    results: list[Result] = []
    macro: list[Result] = []
    """Averages over benchmarks."""
    comparisons: list[Comparison] = []
    change_comparisons: list[Comparison] = []
    replay_comparisons: list[Comparison] = []
    agreement_comparisons: list[Comparison] = []

    @property
    def losses(self) -> list[Comparison]:
        """The rows that are significantly worse than the control."""
        return [
            c for c in self.comparisons if c.control == self.control and c.significant and c.difference < 0
        ]
