import json

import pytest

from skillos.envs import make
from skillos.envs.webshop import data


def item(asin, name, **fields):
    return {
        "asin": asin,
        "name": name,
        "full_description": "",
        "small_description": [],
        "pricing": "$5.00",
        "customization_options": "",
        "category": "kitchen",
        "query": "Mugs ",
        "product_category": "Kitchen › Mugs",
        **fields,
    }


def wish(text, attributes, options=()):
    return {"instruction": text, "instruction_attributes": attributes, "instruction_options": options}


@pytest.fixture
def corner_shop(tmp_path):
    """A folder of invented data, in the original's files."""
    options = {
        "Color": [{"value": " Navy/White"}, {"value": "Red [new]"}, {"value": "Buy Now"}],
        "Size": None,
    }
    items = [
        item("A1", "Stoneware Mug", pricing="$8.00 - $12.00", customization_options=options),
        item("A2", "Copper Kettle", pricing="$1,250.00", small_description="Whistles", query="kettles"),
        item("A2", "A repeated id"),
        item("nan", "No id"),
        item("A1234567890", "Too long an id"),
        item("A3", "Travel Mug", pricing=None, full_description="Dishwasher safe."),
    ]
    labels = {"A1": {"attributes": ["dishwasher safe"], **wish("Find me a mug", ["dishwasher safe"])}}
    human = {
        "A1": [wish("a navy mug for the dishwasher.", ["dishwasher safe"], ["navy blue"]), wish("any", [])],
        "A2": [wish("a kettle that whistles.", ["whistles"])],
    }
    folder = tmp_path / "café #1 ?"
    folder.mkdir()
    for name, content in zip(data.FILES["small"], (items, labels, human), strict=True):
        (folder / name).write_text(json.dumps(content))
    return folder


@pytest.fixture
async def shop(real_data, tagger):
    async with make("webshop", path=real_data("webshop"), goals="synthetic") as env:
        yield env
