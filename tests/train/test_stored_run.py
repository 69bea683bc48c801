"""A training run as format 1 stored it, with its checkpoints. Every later release must open it."""

import json
import shutil
from pathlib import Path

import pytest

from skillos import cli
from skillos.config import Config
from skillos.errors import InputError
from skillos.runs import RunFolder
from skillos.train import train
from skillos.train.checkpoints import Checkpoints


@pytest.fixture
def run(tmp_path):
    return RunFolder(shutil.copytree(Path(__file__).parents[1] / "samples/train-run-1", tmp_path / "run"))


def test_it_reports_and_trains_on(run):
    cli.main(["report", str(run.path)])
    assert "untrained" in run.report.read_text()
    first, stored = next(iter(run.metrics)), run.config.plain()
    train(Config.parse(stored | {"run": {"dir": run.path}, "train": stored["train"] | {"steps": 2}}))
    assert [row["step"] for row in run.metrics] == [1, 2] and next(iter(run.metrics)) == first
    assert Checkpoints(run).last().step == 2


def test_a_checkpoint_from_a_later_release_is_refused(run):
    file = run.checkpoints / "step-1/checkpoint.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 99}))
    with pytest.raises(InputError, match="format 99"):
        Checkpoints(run).all()
