import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest

from skillos.cli import main
from skillos.errors import InputError
from skillos.evaluate.plan import varied
from skillos.launch import gpu_memory, models, servers
from skillos.runs import RunFolder
from skillos.train import verl_backend
from tests.helpers import compose
from tests.processes import assert_nothing_is_left, eventually

NO_DATA = ["env=routing", "grouping.size=3"]


@pytest.fixture
def node(cluster, monkeypatch):
    monkeypatch.setattr(verl_backend, "check", lambda config: None)  # vLLM is not installed
    monkeypatch.setattr("skillos.curators._from_the_hub", lambda model: None)
    cluster.set(STAND_IN_GPUS=8)
    cluster.without_training()
    return cluster


def launch(recipe, *args, command="train"):
    """The exit status."""
    try:
        main(["launch", command, f"recipe={recipe}", *NO_DATA, *args])
    except SystemExit as leaving:
        return leaving.code
    return 0


def trained(machine):
    """The trainer's call, and the config that its arguments give."""
    [call] = machine.calls("trainer")
    return call, compose(call["args"][call["args"].index("skillos") + 2 :])


def value(call, flag):
    return call["args"][call["args"].index(flag) + 1]


def cards(calls):
    return sorted(
        (call["node"], int(gpu)) for call in calls for gpu in call["CUDA_VISIBLE_DEVICES"].split(",")
    )


def test_servers_and_torchrun_get_separate_gpus(node):
    assert launch("one_node") == 0
    started, (trainer, config) = node.calls("vllm"), trained(node)
    assert cards([*started, trainer]) == [("127.0.0.1", gpu) for gpu in range(8)]
    assert {"torch.distributed.run", "--nproc-per-node=2"} <= set(trainer["args"])
    by_url = {f"http://{value(s, '--host')}:{value(s, '--port')}/v1": s for s in started}
    assert len(config.executor.base_url) == 4
    assert config.role("judge").base_url == config.executor.base_url
    [judge], [curator] = (
        [by_url[url] for url in role.base_url] for role in (config.content_judge, config.curator)
    )
    assert (judge["args"][1], value(judge, "--tensor-parallel-size")) == ("Qwen/Qwen3-32B", "1")
    assert value(curator, "--max-model-len") == "20480"
    assert [s for s in started if "--enable-lora" in s["args"]] == [curator]
    assert [s for s in started if s["VLLM_ALLOW_RUNTIME_LORA_UPDATING"]] == [curator]
    assert_nothing_is_left(node)


def test_the_servers_key_is_on_no_command_line(node):
    launch("one_gpu")
    (trainer, config), [server] = trained(node), node.calls("vllm")
    key = server["VLLM_API_KEY"]
    assert len(key) >= 32
    assert trainer[config.role("curator").api_key_env] == key
    assert key not in json.dumps([server["args"], trainer["args"]])


def test_on_one_gpu_a_single_server_plays_every_role(node):
    node.set(CUDA_VISIBLE_DEVICES="GPU-5", ROCR_VISIBLE_DEVICES="5")
    assert launch("one_gpu", "train.lora.rank=24") == 0
    (trainer, config), [server] = trained(node), node.calls("vllm")
    assert server["CUDA_VISIBLE_DEVICES"] == trainer["CUDA_VISIBLE_DEVICES"] == "GPU-5"
    assert server["ROCR_VISIBLE_DEVICES"] is trainer["ROCR_VISIBLE_DEVICES"] is None
    assert (value(server, "--gpu-memory-utilization"), value(server, "--max-lora-rank")) == ("0.45", "32")
    assert config.role("curator").base_url == config.executor.base_url
    assert trainer["args"][:3] == ["-m", "skillos", "train"]


def test_a_relaunch_on_other_ports_finds_the_same_run_folder(node):
    launch("one_gpu")
    call, first = trained(node)
    again = compose(
        [*call["args"][call["args"].index("skillos") + 2 :], "executor.base_url=http://127.0.0.1:9/v1"]
    )
    assert RunFolder.of(first, "train").path == RunFolder.of(again, "train").path


def test_verl_gets_whole_nodes_under_ray_and_the_servers_the_last(node):
    node.set(SLURM_JOB_ID=7, SLURM_JOB_NUM_NODES=3, SLURM_JOB_NODELIST="127.0.0.1,127.0.0.2,127.0.0.3")
    node.set(SLURMD_NODENAME="127.0.0.2")
    assert launch("alfworld") == 0
    trainer, config = trained(node)
    head, worker = [call for call in node.calls("ray") if call["args"][0] == "start"]
    assert cards(node.calls("vllm")) == [("127.0.0.3", gpu) for gpu in range(8)]
    assert cards([head, worker]) == [(name, gpu) for name in ("127.0.0.1", "127.0.0.2") for gpu in range(8)]
    assert ("--head" in head["args"], head["node"]) == (True, "127.0.0.2")
    assert f"--address={trainer['RAY_ADDRESS']}" in worker["args"]
    [token] = {call["RAY_AUTH_TOKEN"] for call in [*node.calls("ray"), trainer]}
    assert len(token) >= 32
    assert (config.verl.nodes, config.verl.gpus_per_node) == (2, 8)
    assert_nothing_is_left(node)


@pytest.mark.parametrize(
    "change",
    [
        "rewards.content=0",
        "content_judge.base_url=https://judge.invalid/v1",
        "launch.servers.content_judge.replicas=0",
    ],
)
def test_a_server_that_is_not_needed_leaves_its_gpus_to_the_trainer(node, change):
    assert launch("one_node", change) == 0
    assert {call["args"][1] for call in node.calls("vllm")} == {"Qwen/Qwen3-8B"}
    assert "--nproc-per-node=3" in trained(node)[0]["args"]


def test_the_doctor_of_the_papers_recipe_needs_only_the_servers_node(node):
    assert launch("alfworld", command="doctor") == 0
    doctor, config = trained(node)
    assert cards(node.calls("vllm")) == cards([doctor]) == [("127.0.0.1", gpu) for gpu in range(8)]
    assert (config.verl.nodes, config.verl.gpus_per_node) == (1, 8)


def test_an_evaluation_may_give_every_gpu_to_servers(node):
    assert launch("alfworld", "launch.servers.curator.replicas=1", command="eval") == 0
    trainer, config = trained(node)
    assert (len(config.executor.base_url), len(config.curator.base_url)) == (7, 1)
    assert trainer["CUDA_VISIBLE_DEVICES"] == ""


@pytest.mark.parametrize(
    ("args", "served"),
    [
        (["methods=[assay]"], True),
        (["methods=[assay]", "method.assay.base=skillx"], False),
        (["methods=[assay]", "method.assay.library=mine"], False),
        (["methods=[memp]"], False),
    ],
)
def test_an_evaluation_serves_the_curator_only_if_a_method_asks_it(args, served):
    config = compose(["recipe=alfworld", "launch.servers.curator.replicas=2", *args])
    assert ("curator" in [each.role for each in servers.wanted(config, training=False)]) == served


@pytest.mark.parametrize(
    ("args", "variables", "message"),
    [
        (["one_node"], {"STAND_IN_GPUS": 4}, "too few GPUs"),
        (["alfworld"], {}, "the trainer one more"),
        (["one_node"], {"STAND_IN_MIB": 40_000}, "raise launch.servers.content_judge.gpus"),
        (["one_gpu", "train.lora=null", "curator=Qwen/Qwen3-8B"], {}, "the trainer needs at least"),
        (["one_node", "launch.vllm=/no/vllm"], {}, "/no/vllm is not on the PATH"),
        (["one_node", "launch.servers.judge.gpus=1"], {}, "needs judge.model"),
        (["one_node", "env=alfworld", "env.path=absent"], {}, "absent"),
    ],
)
def test_a_mistake_is_found_before_any_server_starts(node, capsys, args, variables, message):
    node.set(**variables)
    assert launch(*args) == 2
    assert message in capsys.readouterr().err
    assert not node.calls("vllm")


def test_what_verl_refuses_is_found_before_any_server_starts(node, monkeypatch, capsys):
    monkeypatch.setattr(verl_backend, "check", Mock(side_effect=InputError("verl refuses")))
    assert launch("alfworld", "launch.servers.executor.replicas=1") == 2
    assert "verl refuses" in capsys.readouterr().err
    assert not node.calls("vllm")


def test_an_adapter_is_served_as_an_adapter_and_whole_weights_from_their_folder(node):
    for name, sample in (("lora", "train-run-1"), ("whole", "export-1")):
        shutil.copytree(Path(__file__).parents[1] / "samples" / sample, name)
        assert launch("alfworld", f"curator={name}", "launch.servers.curator.replicas=1", command="eval") == 0
    [lora] = [call for call in node.calls("vllm") if "--lora-modules" in call["args"]]
    adapter = {"name": "lora", "path": str(Path("lora/checkpoints/step-1/curator").resolve())}
    assert (lora["args"][1], json.loads(value(lora, "--lora-modules"))) == ("tiny", adapter)
    assert "whole" in [call["args"][1] for call in node.calls("vllm")]


def test_a_thinking_model_gets_its_parsers_and_an_evaluation_the_whole_context(node):
    assert launch("alfworld", "launch.servers.executor.replicas=1", "methods=[memp]", command="eval") == 0
    [server] = node.calls("vllm")
    assert [value(server, f"--{key}") for key in ("reasoning-parser", "max-model-len")] == [
        "deepseek_v3",
        "40960",
    ]


def test_a_dead_replica_is_started_again_and_the_run_goes_on(node, caplog):
    node.set(STAND_IN_FAULT="replica dies")
    assert launch("alfworld_fast") == 0
    *first, again = node.calls("vllm")
    assert len(first) == 4 and again["args"] in [call["args"] for call in first] and not node.calls("saved")
    assert "Starting it again" in caplog.text
    assert_nothing_is_left(node)


@pytest.mark.parametrize(("gpus", "gib"), [(8, 51), (4, 63), (3, 70), (2, 86)])
def test_verls_own_engine_counts_in_the_memory_of_a_card(node, gpus, gib):
    need = gpu_memory.needs(compose(["recipe=alfworld"]), gpus)[-1]
    assert need.gib + 80 * (1 - need.share) == pytest.approx(gib, abs=1)


def test_models_are_fetched_before_any_server_starts(node, monkeypatch, capsys):
    fetched = []
    monkeypatch.setattr("skillos.launch.models.snapshot_download", lambda name, **_: fetched.append(name))
    main(
        [
            "data",
            "models",
            "recipe=alfworld",
            "curator=org/curator",
            "curator.base_url=null",
            "content_judge.model=org/judge",
        ]
    )
    assert fetched == ["org/curator", "org/judge"]
    monkeypatch.setattr("skillos.launch.models.snapshot_download", Mock(side_effect=OSError("No network.")))
    assert launch("one_node", "content_judge.model=org/judge") == 2
    assert "skillos data models" in capsys.readouterr().err and not node.calls("vllm")


@pytest.mark.parametrize(
    ("fault", "timeout", "message"), [("crash", 600, "CUDA out of memory"), ("hang", 0.1, "launch.timeout")]
)
def test_a_server_that_never_gets_healthy_ends_the_launch(node, capsys, fault, timeout, message):
    node.set(STAND_IN_FAULT=fault)
    assert launch("one_gpu", f"launch.timeout={timeout}") == 1
    assert message in capsys.readouterr().err
    assert not node.calls("trainer")
    assert_nothing_is_left(node)


def test_when_a_roles_last_server_dies_the_trainer_saves_and_all_starts_again_a_few_times(node, capsys):
    node.set(STAND_IN_FAULT="server dies", STAND_IN_GPUS=1)
    assert launch("one_gpu") == 1
    assert "a server ended" in capsys.readouterr().err
    assert [call["program"] for call in node.log if call["program"] in ("vllm", "saved")] == [
        "vllm",
        "saved",
    ] * 4
    assert_nothing_is_left(node)


@pytest.mark.parametrize("command", ["train", "eval"])
def test_no_server_is_asked_for_more_context_than_its_model_has(node, command):
    assert launch("one_gpu", "executor.max_tokens=32768", command=command) == 0
    assert [value(server, "--max-model-len") for server in node.calls("vllm")] == ["40960"]


def test_the_memory_check_counts_the_context_that_an_evaluation_is_served_with(node, capsys):
    assert (
        launch("one_gpu", "executor=Qwen/Qwen3-32B", "launch.servers.executor.shared=false", command="eval")
        == 2
    )
    assert "needs at least 74.0 GiB" in capsys.readouterr().err


@pytest.mark.parametrize(
    "rows",
    [
        ["eval.executors=[Qwen/Qwen3-32B]", "eval.curators=[org/v1.5,Qwen/Qwen3-8B]"],
        [
            "eval.executors={Qwen3-32B: {model: Qwen/Qwen3-32B, extra_body: {api_key: hunter2hunter2}}}",
            "eval.curators={v1.5: {model: org/v1.5}, mine: {model: m, base_url: 'http://127.0.0.1:9/v1'}}",
        ],
    ],
)
def test_an_evaluations_further_curators_and_executors_get_servers(node, monkeypatch, rows):
    monkeypatch.setattr("skillos.launch.models.snapshot_download", Mock())
    monkeypatch.setattr("skillos.launch.shape.model_file", lambda model, name: None)
    layout = ["launch.servers.executor={replicas: 1, gpus: 2}", "launch.servers.curator.replicas=1"]
    assert launch("alfworld", *layout, *rows, command="eval") == 0
    call, config = trained(node)
    models = {f"http://127.0.0.1:{value(s, '--port')}/v1": s["args"][1] for s in node.calls("vllm")}
    assert len(models) == 4
    for row in (config.eval.executors["Qwen3-32B"], config.eval.curators["v1.5"]):
        assert [models[url] for url in row["base_url"]] == [row["model"]]
    assert len(config.eval.curators) == 2 and " ".join(call["args"]).count("hunter2hunter2") <= 1


def test_the_trainers_failure_is_the_launchs(node):
    node.set(STAND_IN_FAULT=3)
    assert launch("one_gpu") == 3
    assert_nothing_is_left(node)


@pytest.mark.parametrize(
    ("name", "job", "requeued"),
    [
        ("SIGUSR1", {"SLURM_JOB_ID": 7}, ["7"]),
        ("SIGUSR1", {"SLURM_JOB_ID": 7, "SLURM_ARRAY_JOB_ID": 7, "SLURM_ARRAY_TASK_ID": 2}, ["7_2"]),
        ("SIGUSR1", {}, []),
        ("SIGTERM", {"SLURM_JOB_ID": 7}, []),
    ],
)
def test_a_signal_saves_and_only_the_time_limit_requeues(node, name, job, requeued):
    node.set(STAND_IN_FAULT=name, STAND_IN_GPUS=1, **job)
    assert launch("one_gpu") == 75
    assert [call["args"] for call in node.calls("scontrol")] == [["requeue", each] for each in requeued]
    order = [call["program"] for call in node.log if call["program"] in ("saved", "scontrol")]
    assert order[0] == "saved"
    assert_nothing_is_left(node)


@pytest.mark.slow
def test_a_stopped_torchrun_resumes_from_its_last_whole_checkpoint(machine, tmp_path):
    machine.set(STAND_IN_GPUS=3)
    run = RunFolder(tmp_path / "a run")
    args = ["launch", "train", "recipe=smoke", f"run.dir={run.path}", "train.save_every=1000"]
    args += ["train.validate_every=0", "curator=tiny", "executor=served", "executor.act=generate"]
    args += ["judge.truth=true", "rewards.content=0", "launch.servers.executor.replicas=1"]
    with subprocess.Popen([sys.executable, "-m", "skillos", *args, "train.steps=1000"]) as process:
        try:
            eventually(lambda: len(list(run.metrics)) >= 2 or process.poll() is not None)
        finally:
            process.send_signal(signal.SIGUSR1)
    assert process.returncode == 75
    before = list(run.metrics)
    assert (run.checkpoints / f"step-{len(before)}").exists()
    # What a kill in the middle of the next save would leave.
    run.metrics.append([before[-1] | {"step": len(before) + 1}])
    (run.checkpoints / ".partial" / "curator").mkdir(parents=True)
    main([*args, f"train.steps={len(before) + 2}"])
    after = list(run.metrics)
    assert [row["step"] for row in after] == list(range(1, len(before) + 3))
    assert after[: len(before)] == before
    assert json.loads(run.summary.read_text())["results"][0]["missing"] == 0
    assert_nothing_is_left(machine)


def test_llama_cpp_serves_a_frozen_role_on_no_gpu(node):
    node.install("llama-server")
    Path("judge.gguf").touch()
    assert launch("one_node", "launch.servers.content_judge.gguf=judge.gguf") == 0
    (trainer, config), [server] = trained(node), node.calls("llama-server")
    assert (value(server, "--model"), value(server, "--alias")) == ("judge.gguf", "Qwen/Qwen3-32B")
    assert config.content_judge.base_url == [f"http://127.0.0.1:{value(server, '--port')}/v1"]
    assert server["LLAMA_API_KEY"] == trainer[config.content_judge.api_key_env]
    assert server["CUDA_VISIBLE_DEVICES"] == "" and "--nproc-per-node=3" in trainer["args"]
    assert_nothing_is_left(node)


@pytest.mark.parametrize("prompt_tokens", [500, 3000, 9000, 30_000])
def test_each_request_that_llama_cpp_runs_at_once_has_a_whole_context(machine, prompt_tokens):
    Path("builder.gguf").touch()
    builder = ["builder.model=org/builder", f"builder.max_prompt_tokens={prompt_tokens}"]
    config = compose(["recipe=compare", *builder, "launch.servers.builder.gguf=builder.gguf"])
    [served] = servers.wanted(config, training=False)
    call = {"args": served.command(config, "127.0.0.1", 8000)}
    each = int(value(call, "--ctx-size")) / int(value(call, "--parallel"))
    assert each == prompt_tokens + config.builder.max_tokens


@pytest.mark.parametrize("rows", ["eval.curators=[org/mine]", "eval.curators.mine.model=org/mine"])
def test_a_further_curator_runs_in_process_beside_one_from_a_gguf_file(node, monkeypatch, rows):
    monkeypatch.setattr("skillos.launch.models.snapshot_download", Mock())
    monkeypatch.setattr("skillos.launch.shape.model_file", lambda model, name: None)
    node.install("llama-server")
    Path("writer.gguf").touch()
    assert launch("ranking", "launch.servers.curator.gguf=writer.gguf", rows, command="eval") == 0
    (_, config), [server] = trained(node), node.calls("llama-server")
    assert config.curator.base_url == [f"http://127.0.0.1:{value(server, '--port')}/v1"]
    mine = varied(config, "curator", "mine").curator
    assert (mine.model, mine.base_url) == ("org/mine", None)


def test_weights_are_not_fetched_for_a_role_that_a_gguf_file_serves(machine):
    Path("builder.gguf").touch()
    settings = ["recipe=compare", "builder.model=org/builder"]
    assert "org/builder" in models.wanted(compose(settings), training=False)
    served = compose([*settings, "launch.servers.builder.gguf=builder.gguf"])
    assert models.wanted(served, training=False) == ["HuggingFaceTB/SmolLM2-135M-Instruct"]


@pytest.mark.parametrize(("role", "message"), [("curator", "one in training"), ("executor", "no such file")])
def test_a_gguf_file_that_cannot_be_served_is_refused(role, message):
    with pytest.raises(InputError, match=f"launch.servers.{role}.gguf.*{message}"):
        servers.wanted(compose(["recipe=one_node", f"launch.servers.{role}.gguf=absent.gguf"]), training=True)
