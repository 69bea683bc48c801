"""`skillos improve`, with an executor that follows rules and a writer that is right half of the time."""

import asyncio
import json
from collections import Counter
from pathlib import Path

import pytest

from benchmarks.scripted_routing import Executor, Writer, rule
from skillos import Skill, SkillRepo, api, cli, envs
from skillos.agents import Episode, Outcome, Turn
from skillos.envs.routing import TEAMS
from skillos.errors import Stopped
from skillos.llm import Reply
from skillos.methods.improve import kept_in
from skillos.methods.improve.trials import Evidence, Paired
from skillos.skills.size_limit import total_tokens
from skillos.train.sft import read_demonstrations
from tests.helpers import Scripted, insert
from tests.mock_server import Mock, said

EXAMPLES = Path(__file__).parents[2] / "examples"
ENV = {"name": "routing", "split_by": "message", "categories": 4}
ARGS = [
    *(f"env.{key}={value}" for key, value in ENV.items()),
    "executor.agent._target_=benchmarks.scripted_routing.Executor",
    "executor.agent.slips=0",
    "curator.custom._target_=benchmarks.scripted_routing.Writer",
    "curator.max_prompt_tokens=4096",
    "method.improve.steps=12",
    "run.dir=run",
]


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old").mkdir()


def searched():
    return next(Path("run/libraries").glob("*/*/improve"))


def files(folder):
    return {file.relative_to(folder): file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


def test_it_writes_better_skills_with_the_evidence_and_never_reads_a_test_task(capsys, monkeypatch):
    read, generate = [], Writer.generate
    monkeypatch.setattr(
        Writer, "generate", lambda self, request: read.append(request) or generate(self, request)
    )
    cli.main(["improve", "repo=old", "out=new", *ARGS, "prices.curator.read=1000"])
    printed, run, kept = capsys.readouterr().out, api.load_run("run"), kept_in(searched())
    success = {row.method: row.success for row in run.results}
    assert success["improve"] > success["none"] + 0.2
    assert len(SkillRepo.load("new")) == len(kept) > 0 and not files("old")
    assert (
        printed.index("The search stops at 500 episodes")
        < printed.index("which cost")
        < printed.index("never saw")
    )
    assert Path("run/changes.diff").read_text().count("--- /dev/null") == len(kept)
    assert Path("run/report.html").read_text().count('class="card kept"') == len(kept)

    tested = {task.text for task in envs.make(**ENV).tasks("test")}
    probed = {probe.task for each in kept for probe in each.evidence.probes}
    assert not tested & probed and not any(
        f"Task: {text}\n" in str(r.messages[-1]["content"]) for r in read for text in tested
    )
    assert all(each.task not in [probe.task for probe in each.evidence.probes] for each in kept)
    shown = read_demonstrations(searched().resolve() / "demonstrations.jsonl")
    assert [SkillRepo().apply(each.reply)[0].after for each in shown] == [
        each.edits[0].after for each in kept
    ]


class Unsure:
    def __init__(self, env):
        self.env = env

    async def run(self, task, context, seed):
        return Episode(task, (Turn("no idea", ""),), Outcome(False, 0.0))


@pytest.mark.parametrize(
    ("env", "told"),
    [
        ({"name": "table", "path": "tasks.csv"}, "Feedback: The right answer is: {}"),
        ({"name": "sql", "path": EXAMPLES / "sql/tasks.csv"}, "Feedback: A right query is: {}"),
    ],
)
def test_the_writer_is_told_the_answer_of_a_failed_training_task(env, told, monkeypatch):
    Path("tasks.csv").write_text(
        "question,answer\n" + "".join(f"Who has case {n}?,desk{n}\n" for n in range(20))
    )
    read = []
    monkeypatch.setattr(Scripted, "generate", lambda self, request: answered(read, request))
    args = [f"env={env['name']}", f"env.path={env['path']}"]
    args += [f"executor.agent._target_={__name__}.Unsure", "curator.custom._target_=tests.helpers.Scripted"]
    cli.main(["improve", "repo=old", "out=new", *args, "method.improve.steps=3", "run.dir=run"])
    made = envs.make(**env)
    answers = {
        task.text: made.solution(task)[0].removeprefix("answer ")
        for task in [*made.tasks("train"), *made.tasks("val")]
    }
    assert len(read) == 9
    for prompt in read:
        assert told.format(answers[prompt.partition("# Task\n")[2].partition("\n")[0]]) in prompt
    assert "right" not in Path("run/episodes.jsonl").read_text()


async def answered(read, request, write=lambda prompt: ""):
    read.append(request.messages[-1]["content"])
    return Reply(write(read[-1]))


def test_it_finds_skills_that_help_few_of_the_tasks_that_recall_them(real_data):
    wide = [f"env.path={real_data('banking77')}/train.csv", "env.categories=30", "retrieval.k=5"]
    wide += ["executor.agent._target_=benchmarks.scripted_routing.Discerning", "curator.custom.right=1"]
    cli.main(["improve", "repo=old", "out=new", *ARGS, *wide, "eval.seeds=1", "method.improve.steps=24"])
    assert len(SkillRepo.load("new")) >= 6  # probes at random keep about three


def test_a_skill_is_tried_on_its_own_subject_when_a_rarer_word_links_its_source_to_others(monkeypatch):
    subjects = ["card", "refund", "address", "mortgage", "app"]
    rows = [f"Who takes case k{n} about a {subject}?,{subject}s\n" for n in range(20) for subject in subjects]
    Path("tasks.csv").write_text("question,answer\n" + "".join(rows))

    def write(prompt):
        subject = prompt.rpartition("The right answer is: ")[2].partition("s\n")[0]
        return insert(subject, f"Who takes a {subject}", f"{subject}s")

    monkeypatch.setattr(Scripted, "generate", lambda self, request: answered([], request, write))
    args = [f"executor.agent._target_={__name__}.Reader", "curator.custom._target_=tests.helpers.Scripted"]
    cli.main(["improve", "repo=old", "out=new", "env=table", "env.path=tasks.csv", *args, "run.dir=run"])
    assert {skill.name for skill in SkillRepo.load("new")} == set(subjects)


class Reader(Unsure):
    async def run(self, task, context, seed):
        is_told = self.env.solution(task)[0] in [skill.body for skill in context.skills]
        return Episode(task, (Turn("an answer", ""),), Outcome(is_told, float(is_told)))


class Misled(Executor):
    """Any skill makes it right on the tasks of one category, and wrong on all others."""

    async def run(self, task, context, seed):
        first = self.env.tasks("train")[0].family
        is_right = (task.family == first) == bool(context.skills)
        return Episode(task, (Turn("red", "The right team is red."),), Outcome(is_right, float(is_right)))


def test_a_skill_that_helps_similar_tasks_and_harms_the_rest_is_not_kept(real_data):
    wide = [f"env.path={real_data('banking77')}/train.csv", "env.categories=12", "method.improve.pool=150"]
    wide += [f"executor.agent._target_={__name__}.Misled", "eval.seeds=1"]
    cli.main(["improve", "repo=old", "out=new", *ARGS, *wide])
    assert not SkillRepo.load("new")


def test_it_retires_a_wrong_skill_and_keeps_the_others_with_their_files():
    env = envs.make(**ENV)
    family = env.tasks("train")[0].family
    words = " ".join(task.text for task in env.tasks("train") if task.family == family)[:900]
    [right] = env.solution(env.tasks("train")[0])
    wrong = rule("wrong", f"{words} {words}"[:1000], next(team for team in TEAMS if team != right))
    others = [rule(f"right-{task.id}", task.text, env.solution(task)[0]) for task in env.tasks("test")]
    rare = Skill.create("rare", "Zzyzx", "Nothing in the pool recalls this.")
    SkillRepo([wrong, rare, *others]).save("old")
    Path("old/rare/run.sh").write_text("true")
    Path("old/.skillos").mkdir()
    Path("old/.skillos/journal.sqlite").write_text("private")
    before = files("old")
    api.improve("old", "new", overrides=[*ARGS, "curator.custom.idle=true", "method.improve.steps=30"])
    new = SkillRepo.load("new")
    assert "wrong" not in new and "rare" in new and files("old") == before
    assert Path("new/rare/run.sh").exists() and not Path("new/.skillos").exists()
    assert api.load_run("run").summary.control == "fixed:old"


def test_it_keeps_to_the_librarys_limit_and_never_drops_a_locked_skill():
    locked = Skill("policy", "Zzyzx", "Be kind.", 'metadata: {locked: "true"}\n')
    SkillRepo([locked]).save("old")
    api.improve("old", "new", overrides=[*ARGS, "library.max_tokens=110", "method.improve.steps=25"])
    new = SkillRepo.load("new")
    assert total_tokens(new) <= 110 and new["policy"] == locked and len(new) > 1


def test_it_keeps_to_its_budget_of_episodes():
    api.improve("old", "new", overrides=[*ARGS, "eval.build_episodes=30"])
    assert 22 < json.loads((searched() / "counts.json").read_text())["played"] <= 30


@pytest.mark.parametrize("calls", [9, 60, 140])
def test_stopped_at_any_moment_it_resumes_and_pays_for_nothing_twice(calls, monkeypatch):
    paid, left = Counter(), [calls]

    def counted(kind, name, key):
        work = getattr(kind, name)

        async def call(self, *args):
            left[0] -= 1
            if left[0] == -1:
                raise Stopped("killed")
            paid[key(*args)] += 1
            return await work(self, *args)

        monkeypatch.setattr(kind, name, call)

    counted(Executor, "run", lambda task, context, seed: (task.id, context.text, seed))
    counted(Writer, "generate", lambda request: request.seed)
    api_args = [*ARGS, "eval.seeds=8"]
    with pytest.raises(Stopped):
        api.improve("old", "new", overrides=api_args)
    assert not Path("new").exists()
    api.improve("old", "new", overrides=api_args)
    resumed, before = sum(paid.values()), files("new")
    api.improve("old", "new", overrides=api_args)
    assert sum(paid.values()) == resumed and files("new") == before
    api.improve("old", "unbroken", overrides=[*api_args, "run.dir=unbroken-run"])
    assert sum(paid.values()) == 2 * resumed and files("unbroken") == before


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["repo=old", "out=old"], "inside repo"),
        (["repo=old", "out=old/new"], "inside repo"),
        (["repo=old", "out=full"], "not empty"),
        (["repo=old", "out=new", "run.dir=old/run"], "inside repo"),
        (["repo=gone", "out=new"], "there is no folder"),
        (["repo=old"], "out=DIR is required"),
    ],
)
def test_folders_that_would_lose_something_are_refused_before_any_work(args, cause, capsys):
    Path("full").mkdir()
    Path("full/notes.txt").write_text("mine")
    with pytest.raises(SystemExit):
        cli.main(["improve", *ARGS, *args])
    assert cause in capsys.readouterr().err and not Path("run").exists() and not files("old")


def test_the_lead_is_the_sign_tests_statistic():
    pairs = [(0, 1)] * 5 + [(1, 0)] + [(1, 1), (0, 0)]
    evidence = Evidence([Paired("task", *pair) for pair in pairs])
    assert evidence.lead == pytest.approx(4 / 6**0.5) and evidence.gain == 4 / 8
    assert Evidence([]).lead == Evidence([]).gain == 0


async def test_logs_and_a_chat_api_are_enough(real_data, capsys):
    def reply(body):
        prompt = json.dumps(body["messages"])
        if "Keep skills with" in prompt:
            return said(
                insert("airline", "Hi, I need to change or cancel my flight reservation", "Be exact.")
            )
        if '\\"success\\"' in prompt:
            return said(json.dumps({"success": "informed" in prompt}))
        return said("informed" if "Be exact." in prompt else "clueless")

    keys = {"path": real_data("tau-bench"), "messages": "traj", "success": "reward"}
    async with Mock(owner="someone", reply=reply).serving() as server:
        args = ["env=logs", *(f"env.{key}={value}" for key, value in keys.items()), "run.dir=run"]
        args += ["executor=m", f"executor.base_url={server.url}", "executor.max_turns=2", "eval.seeds=1"]
        args += ["curator.prompt=curator_brief", "method.improve.steps=3"]
        run = await asyncio.to_thread(api.improve, "old", "new", overrides=args)
    agreement = {row.method: row.agreement for row in run.results}
    assert "airline" in SkillRepo.load("new") and agreement["improve"] > agreement["none"] == 0
    assert all(row.success is None for row in run.results) and "only a proxy" in capsys.readouterr().out
    env = envs.make("logs", **keys)
    goals = [{env.goal(task) for task in env.tasks(split)} for split in ("train", "val", "test")]
    assert sum(map(len, goals)) == len(set().union(*goals)) == 35
