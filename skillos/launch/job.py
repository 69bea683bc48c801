"""Start a run's model servers, then the run itself on the GPUs that are left."""

import json
import logging
import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from secrets import token_hex

from skillos.config import Config, role_key
from skillos.core.progress import console
from skillos.core.secrets import LAUNCH_KEY
from skillos.errors import InputError
from skillos.launch import gpu_memory, models, placement, servers, slurm
from skillos.launch.placement import Placement, Replica
from skillos.launch.processes import MAX_RESTARTS, TORCHRUN, Processes, ServerDied
from skillos.skills.skill import slug

logger = logging.getLogger(__name__)


def launch(config: Config, command: str, args: Sequence[str], log: Path | None = None) -> int:
    """Run `skillos COMMAND ARGS`, which `config` was composed from, and return its exit status."""
    for _ in range(MAX_RESTARTS):
        try:
            return _Launch(config, command).run(args, log)
        except ServerDied as death:
            logger.warning("%s\nStarting all servers again, and resuming.", death)
    return _Launch(config, command).run(args, log)


class _Launch:
    def __init__(self, config: Config, command: str) -> None:
        self.config, self.command, self.training = config, command, command != "eval"
        self.nodes = slurm.nodes()
        self.plan = self._place()
        self.ray = command == "train" and config.backend == "verl" and len(self.nodes) > 1
        for replica in self.plan.replicas:
            _require(replica.served.program(config))
        if self.ray:
            _require("ray")
        # Other users can reach a node's ports, so the servers take a key that lasts for this launch.
        names = (LAUNCH_KEY, "LLAMA_API_KEY") if self.plan.replicas else ()
        key = dict.fromkeys(names, os.environ.get(LAUNCH_KEY) or token_hex())
        self.processes = Processes(servers.ENVIRONMENT | key | _no_proxy(self.nodes))
        if self.plan.replicas:
            models.fetch(config, self.training)
        self.deadline = time.monotonic() + config.launch.timeout

    def run(self, args: Sequence[str], log: Path | None) -> int:
        ray_port, *ports = free_ports(1 + len(self.plan.replicas))
        replicas = list(zip(self.plan.replicas, ports, strict=True))
        host = "127.0.0.1" if len(self.nodes) == 1 else "0.0.0.0"
        with self.processes:
            for number, (replica, port) in enumerate(replicas):
                served = replica.served
                # A new server would lack the adapter in training, so it cannot stand in for a dead one.
                team = None if served.trained_rank else served.name
                command = served.command(self.config, host, port)
                self._start(f"{slug(served.name)}-{number}", replica.node, replica.gpus, command, team)
            if self.ray:
                self._start_ray(ray_port)
            for replica, port in replicas:
                ready = partial(healthy, replica.node, port)
                self.processes.wait_until(ready, f"the server of the {replica.served.name}", self.deadline)
            return self.processes.run([*self._skillos(), *args, *self._overrides(replicas)], log)

    def _place(self) -> Placement:
        config, gpus = self.config, placement.gpus()
        wanted = servers.wanted(config, self.training)
        if self.command == "doctor" and config.backend == "verl":
            # It starts no trainer, so the servers' GPUs are enough. It only looks at them.
            plan = replace(placement.place(wanted, self.nodes, list(gpus), False), gpus=list(gpus))
            trainers = config.verl.nodes * config.verl.gpus_per_node
        else:
            plan = placement.place(wanted, self.nodes, list(gpus), self.training)
            trainers = len(plan.nodes) * len(plan.gpus)
        if len(plan.nodes) > 1 and self.command == "train" and config.backend == "torch":
            raise InputError(
                f"backend=torch trains on one node, so {len(plan.nodes) - 1} of this job's would stand idle"
            )
        if card := min(gpus.values(), default=0):
            gpu_memory.check(gpu_memory.needs(config, trainers, self.training), card)
        return plan

    def _start(
        self, name: str, node: str, gpus: Sequence[str], command: list[str], team: str | None = None
    ) -> None:
        log = (self.config.run.dir or Path("runs/logs")) / f"{name}-{slurm.job() or os.getpid()}.log"
        console.print(f"starting {name} on {node}, GPUs {','.join(gpus) or 'none'}; its log is {log}")
        command = [*_with_gpus(gpus), *command]
        self.processes.serve(command if node == self.nodes[0] else slurm.on(node, command), log, team)

    def _start_ray(self, port: int) -> None:
        head, *workers = self.plan.nodes
        address = f"{head}:{port}"
        # Whoever reaches a Ray can run code on it, and a recent Ray does not start without a token.
        token = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token_hex()}
        self.processes.env |= {"RAY_ADDRESS": address, **token}
        start = ["ray", "start", "--block", "--disable-usage-stats", f"--num-gpus={len(self.plan.gpus)}"]
        as_head = ["--head", f"--port={port}", "--include-dashboard=false"]
        self._start("ray-head", head, self.plan.gpus, [*start, *as_head])
        self._wait_for_ray(1, "Ray's head")
        for node in workers:
            self._start(f"ray-{node}", node, self.plan.gpus, [*start, f"--address={address}"])
        if workers:
            self._wait_for_ray(len(self.plan.nodes), "a Ray worker")

    def _wait_for_ray(self, nodes: int, what: str) -> None:
        gpus = nodes * len(self.plan.gpus)
        self.processes.wait_until(lambda: _ray_gpus(self.processes.env) >= gpus, what, self.deadline)

    def _skillos(self) -> list[str]:
        python = [*_with_gpus(self.plan.gpus), sys.executable]
        if self.command == "train" and self.config.backend == "torch" and len(self.plan.gpus) > 1:
            python += ["-m", TORCHRUN, "--standalone", "--local-addr=127.0.0.1"]
            python += [f"--nproc-per-node={len(self.plan.gpus)}"]
        return [*python, "-m", "skillos", self.command]

    def _overrides(self, replicas: Sequence[tuple[Replica, int]]) -> list[str]:
        """The settings that point the command at its servers and its GPUs."""
        addresses: dict[str, dict[str | None, list[str]]] = defaultdict(lambda: defaultdict(list))
        for replica, port in replicas:
            addresses[replica.served.role][replica.served.label].append(f"http://{replica.node}:{port}/v1")
        overrides = []
        for role, urls in addresses.items():
            overrides += [
                f"{role_key(role)}.base_url={json.dumps(urls.pop(None))}",
                f"{role_key(role)}.api_key_env={LAUNCH_KEY}",
            ]
            others = [] if self.training else servers.other_models(self.config, role)
            if others:
                overrides += _row_overrides(self.config, role, {label: urls.get(label) for label in others})
        if self.command == "train" and self.config.backend == "verl" and self.plan.gpus:
            overrides += [f"verl.nodes={len(self.plan.nodes)}", f"verl.gpus_per_node={len(self.plan.gpus)}"]
        return overrides


def _row_overrides(config: Config, role: str, urls: Mapping[str, list[str] | None]) -> list[str]:
    """Give further curators or executors their servers, or none. Other keys stay off the command line."""
    key, rows = f"eval.{role}s", servers.further_rows(config, role)
    # They may have been given as a list of models, which cannot be merged with keys and so is replaced.
    only_models = all(keys.keys() == {"model"} for keys in rows.values())
    entries = []
    for label, keys in rows.items():
        new = {"base_url": urls[label], "api_key_env": LAUNCH_KEY} if label in urls else {}
        new |= keys if only_models else {}
        fields = ",".join(f"{name}:{json.dumps(value, ensure_ascii=False)}" for name, value in new.items())
        entries.append(f"{label}:{{{fields}}}")
    return [*([f"~{key}"] if only_models else []), f"{key}={{{','.join(entries)}}}"]


def _no_proxy(nodes: Sequence[str]) -> dict[str, str]:
    """Clusters often set a proxy for the internet, which cannot reach the job's own nodes."""
    given = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    hosts = given if given == "*" else ",".join(filter(None, [given, "127.0.0.1", "localhost", *nodes]))
    return {"no_proxy": hosts, "NO_PROXY": hosts}


def _require(program: str) -> None:
    if not shutil.which(program):
        raise InputError(f"{program} is not on the PATH; see docs/cluster.md")


def _with_gpus(gpus: Sequence[str]) -> list[str]:
    # Slurm by default also sets AMD's variable, on NVIDIA nodes too, and verl refuses to start with both.
    return ["env", "-u", "ROCR_VISIBLE_DEVICES", f"CUDA_VISIBLE_DEVICES={','.join(gpus)}"]


def free_ports(count: int) -> list[int]:
    """Free on this node, which other jobs may share. A job on several nodes has them to itself."""
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def healthy(node: str, port: int) -> bool:
    try:
        with closing(HTTPConnection(node, port, timeout=10)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False


def _ray_gpus(env: Mapping[str, str]) -> float:
    command = ["ray", "status", f"--address={env['RAY_ADDRESS']}"]
    try:
        status = subprocess.run(command, env=env, capture_output=True, text=True, check=False, timeout=60)
    except subprocess.TimeoutExpired:
        return 0
    total = re.search(r"/([\d.]+) GPU\b", status.stdout)
    return float(total[1]) if total else 0
