"""Solve a game that has no walkthrough, in a worker process.

The planner needs seconds for a game. The six types of task have fixed procedures, and knowing where things
are leaves only a few objects and receptacles to try.
"""

from itertools import permutations, product
from pathlib import Path

from skillos.envs.alfworld.engine import load, play

TOOLS = {"clean": "sinkbasin", "heat": "microwave", "cool": "fridge"}

Wish = tuple[str, ...]
"""One step, as each command that would do: the two grammars put an object down in different words."""


def solve(file: Path) -> list[str] | None:
    """The shortest of the procedures that win."""
    solutions = filter(None, (_follow(file, plan) for plan in _plans(file)))
    return min(solutions, key=len, default=None)


def _plans(file: Path) -> list[list[Wish]]:
    kind, wanted, _, goal, _ = file.parts[-3].lower().split("-")
    game = load(file)
    facts = (fact for fact in game.start.facts if fact.name == "inreceptacle")
    places = sorted(tuple(game.names[thing.name] for thing in fact.arguments) for fact in facts)
    objects = [place for place in places if place[0].startswith(f"{wanted} ")]
    if kind == "look_at_obj_in_light":
        lamps = [place for place in places if place[0].startswith(f"{goal} ")]
        return [
            [*_take(*found), (f"go to {stand}",), (f"use {lamp}",)]
            for found, (lamp, stand) in product(objects, lamps)
        ]
    targets = sorted(name for name in game.names.values() if name.startswith(f"{goal} "))[:2]
    verb = kind.split("_")[1]
    return [
        [wish for thing, place in chosen for wish in _deliver(thing, place, verb, target)]
        for chosen, target in product(permutations(objects[:3], 2 if verb == "two" else 1), targets)
    ]


def _take(thing: str, place: str) -> list[Wish]:
    return [(f"go to {place}",), (f"open {place}",), (f"take {thing} from {place}",)]


def _deliver(thing: str, place: str, verb: str, target: str) -> list[Wish]:
    plan = _take(thing, place)
    if verb in TOOLS:
        plan += [(f"go to {TOOLS[verb]} 1",), (f"{verb} {thing} with {TOOLS[verb]} 1",)]
    put = (f"move {thing} to {target}", f"put {thing} in/on {target}")
    return [*plan, (f"go to {target}",), (f"open {target}",), put]


def _follow(file: Path, plan: list[Wish]) -> list[str] | None:
    """A step that is not admissible is left out: the agent is there already, or the thing has no door."""
    moves: tuple[int, ...] = ()
    actions = []
    _, commands, won = play(file, moves)
    for wish in plan:
        action = next((command for command in wish if command in commands), None)
        if action and not won:
            moves = (*moves, commands[action])
            actions.append(action)
            _, commands, won = play(file, moves)
    return actions if won else None
