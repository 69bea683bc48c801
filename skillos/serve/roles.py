"""The curator as it was trained, and a judge for it."""

from typing import TypeVar

from skillos.config.roles import JudgeRole, Source
from skillos.config.serve import Keep
from skillos.curators import curator_folder, curator_settings, read_card

K = TypeVar("K", bound=Keep)

VERDICT_TOKENS = 512


def with_roles(config: K) -> K:
    config = config.model_copy(update={"curator": config.role("curator")})
    folder = curator_folder(config.curator.model) if config.curator.model else None
    trained = read_card(folder).get("retrieval") if folder else None
    if isinstance(trained, dict) and "k" in trained and "k" not in config.retrieval.model_fields_set:
        retrieval = config.retrieval.parse(
            config.retrieval.model_dump(exclude_unset=True) | {"k": trained["k"]}
        )
        config = config.model_copy(update={"retrieval": retrieval})
    config = config.model_copy(update={"curator": curator_settings(config)})
    return config.model_copy(update={"judge": _judge(config)})


def _judge(config: Keep) -> JudgeRole:
    """With no model of its own and no executor's, it takes the curator's, without the adapter."""
    if any(role.model or role.custom or role.base_url for role in (config.judge, config.executor)):
        return config.role("judge")  # type: ignore[return-value]
    borrowed = config.curator.model_dump(include={*Source.model_fields, "max_prompt_tokens"})
    brief = {} if config.judge.thinking else {"max_tokens": VERDICT_TOKENS}
    return JudgeRole.parse(borrowed | brief | config.judge.model_dump(exclude_unset=True))
