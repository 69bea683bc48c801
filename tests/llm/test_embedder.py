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


async def test_a_folder_with_no_model_is_named(tmp_path):
    with pytest.raises(InputError, match=r"cannot load embedder\.model"):
        await models({"embedder": {"model": str(tmp_path)}}).embedder.embed(["text"])
