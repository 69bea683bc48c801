"""TextWorld's PDDL engine, made fast. Only worker processes import this, because it patches the library.

The planner holds one game's state at a time, but loading a translated game into it takes a millisecond or
two. So a worker keeps no episode: each call loads the game and replays its moves. Any number of games can be
open, and a new worker can carry on from any point.
"""

import ast
import gc
import json
from copy import copy
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import fast_downward
from alfworld.agents.utils.misc import Demangler
from textworld.envs.pddl import logic, textgen
from textworld.generator.game import EntityInfo
from textworld.logic import Action, Rule

CACHED_GAMES = 256

_planner = fast_downward.load_lib()
_planner.load_sas_replan = lambda sas: None
_stock_translate = fast_downward.pddl2sas


def _translate(domain: str, problem: str, verbose: bool = False, optimize: bool = False) -> tuple[Any, str]:
    """The optimised translation, like `load_sas_replan`, serves only an expert that we never ask."""
    if optimize:
        return None, ""
    gc.disable()  # it would otherwise walk the cached games again and again
    try:
        return _stock_translate(domain, problem)
    finally:
        gc.enable()


def _shallow_copy(value: Any) -> Any:
    """Enough for the text generator, which only ever rebinds the attributes and keys of what it copies."""
    return [copy(item) for item in value] if isinstance(value, list) else copy(value)


def _evaluate(symbol: textgen.EvalSymbol, context: Any = None) -> list[textgen.TerminalSymbol]:
    """The library hands a game file's text to `eval`. ALFWorld's games only ever join and pick names."""
    variables = (context or symbol.context)["variables"]
    return [textgen.TerminalSymbol(_value(_parsed(symbol.expression), variables))]


@lru_cache(4096)
def _parsed(expression: str) -> ast.expr:
    return ast.parse(expression.strip(), mode="eval").body


def _value(node: ast.expr, variables: dict[str, Any]) -> Any:
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.Name(id=name):
            return variables[name]
        case ast.Attribute(value=ast.Name(id=name), attr=field) if not field.startswith("_"):
            return getattr(variables[name], field)
        case ast.BinOp(left=left, op=ast.Add(), right=right):
            return _value(left, variables) + _value(right, variables)
        case ast.BoolOp(op=ast.Or(), values=[first, second]):
            return _value(first, variables) or _value(second, variables)
    raise ValueError(f"the game's grammar holds code, which is not run: {ast.unparse(node)[:80]}")


fast_downward.pddl2sas = _translate
textgen.deepcopy = _shallow_copy
textgen.EvalSymbol.derive = _evaluate
textgen._parse_and_convert = lru_cache(4096)(textgen._parse_and_convert)
Rule.parse_conjunctive_query = cache(Rule.parse_conjunctive_query)


def play(file: Path, moves: tuple[int, ...]) -> tuple[str, dict[str, int], bool]:
    """After `moves`: what the player reads, the move behind each admissible command, and whether it won.

    A move is an operator's place in the translation, which sorts them, so it is the same in every process.
    """
    game = load(file)
    state, last = game.restart(), None
    for move in moves[:-1]:
        # Listing the actions costs far more than listing their operators, which is all that `apply` reads.
        operators = (fast_downward.Operator * _planner.get_applicable_operators_count())()
        _planner.get_applicable_operators(operators)
        state._operators = {operator.id: operator for operator in operators}
        state.apply(state._operators[move])
    if moves:
        state.apply(
            last := next(action for action in state.all_applicable_actions() if action.id == moves[-1])
        )
    text = game.say(state, last.feedback_rule if last else "#intro#", last)
    commands: dict[str, int] = {}
    for action in state.all_applicable_actions():
        commands.setdefault(game.command(state, action), action.id)
    return text, commands, state.check_goal()


class _Game:
    """All that the episodes of one game have in common."""

    def __init__(self, file: Path) -> None:
        data = json.loads(file.read_bytes())
        self.logic = logic.GameLogic(data["pddl_domain"], data["grammar"])
        self.start = logic.PddlState(_planner, data["pddl_problem"], self.logic)
        del self.start.task
        self.entities = {v.name: EntityInfo(v.name, v.type) for v in self.start.variables}
        demangler = Demangler(game_infos=self.entities)
        for entity in self.entities.values():
            entity.name = demangler.demangle_alfred_name(entity.id)
            entity.definite, entity.indefinite = "the", "a"
        self.names = {key: entity.name for key, entity in self.entities.items()}
        self.commands: dict[tuple[str, ...], str] = {}

    def restart(self) -> logic.PddlState:
        _planner.load_sas(self.start.sas.encode())
        state = copy(self.start)
        for table in ("_facts", "_vars_by_name", "_vars_by_type", "_var_counts"):
            setattr(state, table, copy(getattr(state, table)))
        for table in (state._facts, state._vars_by_type):
            table.update({key: set(members) for key, members in table.items()})
        return state

    def say(self, state: logic.PddlState, template: str, action: Action | None) -> str:
        mapping = action.mapping if action else {}
        variables = {slot.name: self.entities[value.name] for slot, value in mapping.items()}
        context = {"state": state, "mapping": mapping, "variables": variables, "entity_infos": self.entities}
        return self.logic.grammar.derive(template, {**context, "facts": ()})

    def command(self, state: logic.PddlState, action: Action) -> str:
        # The wording depends only on the things named and on where furniture stands, which never changes.
        template = action.command_template
        key = (template, *(value.name for slot, value in action.mapping.items() if slot.name in template))
        if key not in self.commands:
            self.commands[key] = self.say(state, template, action).format(**self.names)
        return self.commands[key]


load = lru_cache(CACHED_GAMES)(_Game)
