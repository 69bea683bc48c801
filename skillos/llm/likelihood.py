"""How likely a model is to write a given text, whichever engine reads the tokens.

Among options, the model is held to the tokens that continue one of them, as in constrained decoding. The
options' probabilities then add up to 1, length is no handicap, and one pass over the text scores it.
"""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from os.path import commonprefix

from skillos.llm.base import Likelihood

Tokens = tuple[int, ...]
Logprobs = Mapping[int, float]
"""At one place in a text: the log-probability of the tokens that were asked for, and of the likeliest."""

END = -1
"""The next token of an option that another one continues, as `drawer 10` does `drawer 1`."""


@dataclass(frozen=True)
class Fork:
    """A place at which the text could have gone another way."""

    place: int
    token: int
    allowed: frozenset[int] | None
    """None where any token is."""

    @property
    def wanted(self) -> list[int]:
        return sorted((self.allowed or {self.token}) - {END})


@dataclass(frozen=True)
class Path:
    """A text's forks, and the tokens before the last of them."""

    tokens: Tokens
    forks: tuple[Fork, ...]


def continuations(encode: Callable[[str], Tokens], lead_in: str, texts: Sequence[str]) -> list[Tokens]:
    """The tokens of the lead-in, and then those that each text adds. A text may absorb a last space."""
    head, newline, line = lead_in.rpartition("\n")
    rows = [encode(line + text) for text in texts]
    shared = len(commonprefix([encode(line), *rows]))  # noqa: RUF071
    return [encode(head + newline) + rows[0][:shared], *(row[shared:] for row in rows)]


def path_of(prompt: Tokens, text: Tokens, options: Sequence[Tokens]) -> Path:
    """With no options, every token of the text counts."""
    forks, alive = [], {text, *options}
    for index, token in enumerate((*text, END) if options else text):
        allowed = frozenset(_next(option, index) for option in alive)
        if not options or len(allowed) > 1:
            forks.append(Fork(len(prompt) + index, token, allowed if options else None))
        alive = {option for option in alive if _next(option, index) == token}
    return Path((prompt + text)[: forks[-1].place] if forks else (), tuple(forks))


def passes(paths: Sequence[Path]) -> dict[Tokens, list[int]]:
    """The sequences to read, each with the paths that lie on it. A growing transcript is read once."""
    found: dict[Tokens, list[int]] = {}
    for index in sorted(range(len(paths)), key=lambda index: -len(paths[index].tokens)):
        if tokens := paths[index].tokens:
            longer = next((other for other in found if other[: len(tokens)] == tokens), tokens)
            found.setdefault(longer, []).append(index)
    return found


def likelihood(path: Path, seen: Mapping[int, Logprobs]) -> Likelihood:
    """`seen` holds what the model gave at the place of each fork."""
    total, greedy = 0.0, True
    for fork in path.forks:
        logprobs = _among(fork.allowed, seen[fork.place]) if fork.allowed else seen[fork.place]
        total += logprobs[fork.token]
        greedy &= max(logprobs, key=logprobs.__getitem__) == fork.token
    return Likelihood(total, greedy)


def told_apart(options: Sequence[Tokens]) -> list[Tokens]:
    """Each option up to its last fork. What follows is certain, and need not be read."""
    return [option[: len(path_of((), option, options).tokens) + 1] for option in options]


def pick(options: Sequence[Sequence[tuple[int, float]]], temperature: float, rng: random.Random) -> int:
    """Decode one of the options, each given as its tokens with their log-probabilities."""
    alive = list(range(len(options)))
    for index in range(max(map(len, options))):
        seen = dict(options[i][index] for i in alive if index < len(options[i]))
        ways = {i: options[i][index][0] if index < len(options[i]) else END for i in alive}
        tokens = list(dict.fromkeys(ways.values()))
        if len(tokens) > 1:
            logprobs = _among(frozenset(tokens), seen)
            token = max(tokens, key=logprobs.__getitem__)
            if temperature:
                weights = [math.exp((logprobs[t] - logprobs[token]) / temperature) for t in tokens]
                [token] = rng.choices(tokens, weights)
            alive = [i for i in alive if ways[i] == token]
    return alive[0]


def _next(option: Tokens, index: int) -> int:
    return option[index] if index < len(option) else END


def _among(allowed: frozenset[int], seen: Logprobs) -> dict[int, float]:
    logprobs = {token: seen[token] for token in sorted(allowed - {END})}
    most = max(logprobs.values())
    total = most + math.log(sum(math.exp(value - most) for value in logprobs.values()))
    if END in allowed:  # any other token ends the shorter option
        return {**logprobs, END: math.log(max(-math.expm1(total), 1e-9))}
    return {token: value - total for token, value in logprobs.items()}
