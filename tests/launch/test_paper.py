import re
import sys
from pathlib import Path

import pytest

from skillos.agents import Episode, Outcome, Verdict
from skillos.cli import main
from skillos.cli.paper import compose_table
from skillos.doctor import forecast
from skillos.envs import Task
from skillos.launch.paper import Table
from skillos.launch.processes import Processes
from skillos.report import reproduction
from skillos.runs import RunFolder
from skillos.stream.records import Arm, Record

SMALL = ["recipe=smoke", "run.dir=out", "train.steps=1", "train.warm_start.steps=0", "eval.tasks=2"]


@pytest.fixture(autouse=True)
def no_gemini(monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY", raising=False)


@pytest.mark.slow
def test_one_command_trains_tests_and_writes_the_table_and_a_further_seed_plays_only_its_own(
    machine, monkeypatch, capsys
):
    commands = []

    def in_this_process(self, command, log):
        commands.append(command[command.index("skillos") + 1])
        main(command[command.index("skillos") + 1 :])
        return 0

    monkeypatch.setattr(Processes, "run", in_this_process)
    for _ in range(2):
        main(["paper", "alfworld", *SMALL, "seed=0", "--no-ablations"])
    assert commands == ["train", "eval"]
    before = list(RunFolder("out/test").episodes)
    main(["paper", "alfworld", *SMALL, "seed=0,1", "--no-ablations"])
    after = list(RunFolder("out/test").episodes)
    assert commands[2:] == ["train", "eval"] and after[: len(before)] == before
    assert [row["method"] for row in after[len(before) :]] == ["skillos:trained-1"] * 4
    table = Path("out/table.md").read_text()
    names = re.findall(r"^\| ([^|]+) \|", table, re.MULTILINE)[1:]
    assert names == list(reproduction.METHODS.values()) and table.count("not run") == 1
    assert "Not the paper's method" in table
    capsys.readouterr()
    main(["status", "out"])
    assert capsys.readouterr().out.count(": finished") == 3


def test_on_slurm_the_test_waits_for_the_trainings_and_each_job_asks_for_its_gpus(cluster, monkeypatch):
    monkeypatch.setattr(Table, "check", lambda table: None)
    cluster.set(STAND_IN_FAULT="held")
    main(["paper", "alfworld", "env=routing", "--slurm", "--partition=gpu"])
    asked = [dict(a.split("=", 1) for a in call["args"] if "=" in a) for call in cluster.calls("sbatch")]
    assert [(a["--array"], a["--nodes"], a["--gpus-per-node"], a.get("--dependency")) for a in asked] == [
        ("0,1,2,6,7,8,9,10,11", "1", "8", None),
        ("3,4,5", "1", "7", None),  # without the content judge
        ("12", "2", "8", "afterok:7:7"),  # three executors, and 13 curators
    ]
    assert {a["--partition"] for a in asked} == {"gpu"}
    cluster.set(STAND_IN_FAULT="queued")
    main(["paper", "alfworld", "env=routing", "--slurm"])
    assert len(cluster.calls("sbatch")) == 3


def test_a_failed_training_fails_its_job_and_no_test_is_played(machine, monkeypatch, capsys):
    monkeypatch.setattr("skillos.launch.sweep.run_logged", lambda *args: "no memory left")
    for point in (["--point", "0"], []):
        with pytest.raises(SystemExit, match="1"):
            main(["paper", "webshop", *SMALL, "seed=4", *point])
    assert "trained-4 did not finish" in capsys.readouterr().err
    main(["status", "out"])
    assert ": failed" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("args", "message"),
    [(["alfword"], "did you mean 'alfworld'"), (["alfworld", *SMALL, "methods=[mempp]"], "mempp")],
)
def test_a_mistake_is_found_before_any_training(machine, capsys, args, message):
    with pytest.raises(SystemExit, match="2"):
        main(["paper", *args, "seed=0"])
    assert message in capsys.readouterr().err and not list(Path().rglob("train.log"))


def test_the_gemini_row_needs_its_key(machine):
    table = compose_table(["webshop", "seed=0"])
    assert list(table.test_config.eval.curators) == ["trained-0"]
    machine.set(GEMINI_API_KEY="k")
    assert table.test_config.eval.curators["gemini"]["model"] == "gemini-2.5-pro"


def test_a_larger_test_changes_no_training(machine):
    more = [
        "eval.seeds=64",
        "eval.executors=[Qwen/Qwen3-32B]",
        "methods=[skillos,memp,reasoningbank,briefing]",
    ]
    small, large = (compose_table(["reasoning", "seed=0", *settings]) for settings in ([], more))
    assert small.sweep.points == large.sweep.points
    assert (large.test_config.eval.seeds, list(large.test_config.eval.envs)) == (64, ["aime25", "gpqa"])


def test_seeds_are_pooled_and_each_row_stands_beside_its_published_figure():
    def streams(*wins):
        tasks = [Task(str(n), "") for n in range(10)]
        return {
            number: [
                Record(n, task, episode=Episode(task, (), Outcome(n < won, n < won)), verdict=Verdict(True))
                for n, task in enumerate(tasks)
            ]
            for number, won in enumerate(wins)
        }

    rows = {"none": streams(2, 3, 4), "reasoningbank": streams(4, 4, 4)}
    rows |= {"skillos:trained-0": streams(5, 6, 7), "skillos:trained-1": streams(7, 8, 9)}
    rows |= {"skillos:no_content-0": streams(4, 5, 6), "skillos:no_content-1": streams(6, 7, 8)}
    arms = {Arm("alfworld", "Qwen/Qwen3-8B", method): each for method, each in rows.items()}
    grid = reproduction._grid("alfworld", "Qwen/Qwen3-8B", reproduction._pooled(arms))
    shown = {name: (success[:4], lead[:5], paper) for name, success, _, lead, _, paper in grid.cells}
    assert shown["No memory"] == ("30.0", "+40.0", "47.9")
    assert shown["ReasoningBank"] == ("40.0", "+30.0", "55.7")
    assert shown["SkillOS"] == ("70.0", "", "61.2")
    assert shown["No content reward"] == ("60.0", "+10.0", "58.6")


def test_the_doctor_prices_the_whole_table_and_says_what_it_assumed(machine, monkeypatch, capsys):
    monkeypatch.setattr("skillos.train.verl_backend.check", lambda config: None)
    rooms = ["env._target_=benchmarks.bench_cluster.Rooms", "env.size=100"]
    main(["doctor", "paper", "alfworld", *rooms, "seed=0", "--no-ablations"])
    out = capsys.readouterr().out
    hours = float(re.search(r"a job +([\d.]+) hours on 8 GPUs \(rollouts .*updates .*saves ", out)[1])
    assert hours == pytest.approx(36.9, rel=0.15)  # as benchmarks/bench_cluster.py simulates it
    assert re.search(r"then the test +[\d.]+ hours on 5 GPUs", out) and "GPU-hours" in out
    assert float(re.search(r"32 streams of 140 tasks detect a gain of ([\d.]+)", out)[1]) <= 5.5
    assert "assumed        22 turns" in out and "measured  " not in out


def test_a_machine_without_verl_is_still_told_the_price(machine, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "skillos.train.verl_backend.cluster", None)
    rooms = ["env._target_=benchmarks.bench_cluster.Rooms", "env.size=100"]
    with pytest.raises(SystemExit):
        main(["doctor", "paper", "alfworld", *rooms, "seed=0", "--no-ablations"])
    out = capsys.readouterr().out
    assert re.search(r"FAIL verl +\S+ is missing; see Install", out) and "GPU-hours" in out


def test_the_doctors_detectable_gain_is_found_four_times_in_five():
    from benchmarks.bench_statistics import simulate

    found = simulate(trials=60, streams=16, tasks=30)
    assert forecast.detectable(16, 30, 1) == pytest.approx(found["detectable"], rel=0.15)
