import numpy as np
import pytest

from skillos import InputError
from tests.helpers import models

pytestmark = pytest.mark.slow


async def test_the_real_embedder_gives_unit_rows_that_are_near_in_meaning():
    embedder = models().embedder
    assert len(await embedder.embed([])) == 0
    vectors = await embedder.embed(
        ["warm up the meal", "heat the food", "reset my password", "heat the food"]
    )
    assert np.linalg.norm(vectors, axis=1) == pytest.approx(1, abs=1e-5)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.3
    assert (vectors[1] == vectors[3]).all()


async def test_every_part_of_a_long_text_counts():
    embedder, preamble = models().embedder, "This message is confidential and meant for its addressee. " * 30
    card, parcel = (preamble + end * 8 for end in ("My card was stolen. ", "My parcel never came. "))
    texts = await embedder.embed([card, parcel, ""])
    [query] = await embedder.embed(["someone took my credit card"], queries=True)
    assert texts[0] @ texts[1] < 0.995 and texts[0] @ query > texts[1] @ query + 0.05
    assert np.linalg.norm(texts, axis=1) == pytest.approx(1, abs=1e-5)
    parts = embedder._parts(whole := card * 3 + "银行" * 400)
    assert "".join(parts) == whole
    assert max(len(embedder._model.tokenizer(part).input_ids) for part in parts) <= 256


async def test_a_query_gets_the_models_own_prompt():
    embedder = models().embedder
    embedder._model.prompts["query"] = "Find a skill for: "
    [query], [text, prompted] = [
        await embedder.embed(["heat an egg"], queries=True),
        await embedder.embed(["heat an egg", "Find a skill for: heat an egg"]),
    ]
    assert query @ prompted == pytest.approx(1, abs=1e-5) and query @ text < 0.95


async def test_a_folder_with_no_model_is_named(tmp_path):
    with pytest.raises(InputError, match=r"cannot load embedder\.model"):
        await models({"embedder": {"model": str(tmp_path)}}).embedder.embed(["text"])
