"""What a run's record says of its requests."""

import pytest
import yaml

from skillos.config.roles import Role
from skillos.errors import Fault
from skillos.evaluate.run import evaluate
from skillos.llm.outage import PROBE
from skillos.llm.remote import RemoteModel, server
from tests.evaluate.world import config
from tests.mock_server import Mock, refusal, said


async def test_two_retries_are_three_requests_whatever_goes_wrong(monkeypatch):
    monkeypatch.setattr(server, "FIRST_BACKOFF", 0)
    async with Mock(reply=lambda body: {} if len(mock.bodies) % 2 == 0 else refusal(500)).serving() as mock:
        model = RemoteModel(Role(model="m", base_url=mock.url, retries=2))
        with pytest.raises(Fault):
            await model.generate(PROBE)
        await model.close()
    assert len(mock.bodies) == 3


async def test_settings_that_a_server_has_no_field_for_are_on_record(tmp_path):
    async with Mock(reply=lambda body: said("<action>red</action>")).serving() as mock:
        executor = {
            "custom": None,
            "model": "m",
            "base_url": mock.url,
            "provider": "generic",
            "thinking": False,
        }
        run = await evaluate(config(tmp_path, methods=[], executor=executor, eval={"tasks": 1}))
    assert yaml.safe_load(run.config_file.read_text())["about"]["unsent"] == {"m": ["thinking", "top_k"]}
