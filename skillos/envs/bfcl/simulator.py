"""BFCL's simulated APIs and its rule of success, in a worker: a model's numbers can make a call hang."""

import importlib
import json
import signal
import sys
from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from typing import Any

from skillos.envs.bfcl.data import APIS, Calls, Scenario

PACKAGE = "bfcl_eval.eval_checker.multi_turn_eval.func_source_code"
CALL_SECONDS = 2
TOO_SLOW = "Error during execution: it took too long"
MAX_RESULT_CHARS = 1_000_000


class OutOfTime(BaseException):
    """The APIs catch every `Exception`."""


class World:
    def __init__(self, scenario: Scenario) -> None:
        self.apis = [
            getattr(importlib.import_module(f"{PACKAGE}.{APIS[api]}"), api)() for api in scenario.apis
        ]
        for name, api in zip(scenario.apis, self.apis, strict=True):
            if name != "MathAPI":  # which has no state
                api._load_scenario(deepcopy(scenario.state.get(name, {})), "long_context" in scenario.id)

    def run(self, calls: Calls) -> list[str]:
        return [self._result(name, deepcopy(arguments)) for name, arguments in calls]

    @property
    def state(self) -> list[dict[str, Any]]:
        return [{key: value for key, value in vars(api).items() if key[0] != "_"} for api in self.apis]

    def _result(self, name: str, arguments: dict[str, Any]) -> str:
        method = next(getattr(api, name) for api in self.apis if hasattr(api, name))
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, CALL_SECONDS)
            result = method(**arguments)
            text = json.dumps(result, default=str) if isinstance(result, dict) else str(result)
            return text[:MAX_RESULT_CHARS]
        except OutOfTime:
            return TOO_SLOW
        except Exception as error:  # as an API answers a wrong argument
            return f"Error during execution: {error}"
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)


def play(wheel: str, scenario: Scenario, turns: Sequence[Calls], judge: bool) -> str | bool:
    """The last call's result, or the verdict. All is run again each time, so a worker keeps no game."""
    if wheel not in sys.path:
        sys.path.insert(0, wheel)
        signal.signal(signal.SIGVTALRM, _interrupt)
    return _won(scenario, turns) if judge else World(scenario).run([c for turn in turns for c in turn])[-1]


def _won(scenario: Scenario, turns: Sequence[Calls]) -> bool:
    """After each turn that needs a call, the state is the key's, and the key's results have all been seen."""
    ours, key, seen = World(scenario), World(scenario), Counter[str]()
    for calls, gold in zip(turns, scenario.gold, strict=True):
        seen.update(ours.run(calls))
        wanted = Counter(key.run(gold))
        if gold and not (calls and ours.state == key.state and wanted <= seen):
            return False
    return True


def _interrupt(*_: object) -> None:
    raise OutOfTime
