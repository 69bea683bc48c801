"""Which files WebShop needs, and where they come from."""

import tempfile
import zipfile
from importlib.util import find_spec
from pathlib import Path

from skillos.envs.download import download
from skillos.errors import Fault

HUMAN = "items_human_ins.json"
FILES = {
    "full": ("items_shuffle.json", "items_ins_v2.json", HUMAN),
    "small": ("items_shuffle_1000.json", "items_ins_v2_1000.json", HUMAN),
}
DRIVE = "https://drive.usercontent.google.com/download?export=download&confirm=t&id="
DRIVE_IDS = {
    "items_shuffle.json": "1A2whVgOO0euk5O13n2iYDM0bQRkkRduB",
    "items_ins_v2.json": "1s2j6NgHljiZzQNL3veZaAiyW_qDEgBNi",
    "items_shuffle_1000.json": "1EgHdxQ_YxqIQlvvq5iKlCrkEKR6-j0Ib",
    "items_ins_v2_1000.json": "1IduG0xl544V_A_jv3tHXC0kyFi7PnyBu",
    HUMAN: "14Kb5SPBk_jfdLZ_CDBNitW98QLDlKR5O",
}
TAGGER, TAGGER_RELEASE = "en_core_web_sm", "en_core_web_sm-3.8.0"
TAGGER_URL = (
    "https://github.com/explosion/spacy-models/releases/download"
    f"/{TAGGER_RELEASE}/{TAGGER_RELEASE}-py3-none-any.whl"
)


def find_tagger(folder: Path) -> str | None:
    """What spaCy is to load: the model beside the data, or else the installed package."""
    if (folder / TAGGER_RELEASE).is_dir():
        return str((folder / TAGGER_RELEASE).absolute())
    return TAGGER if find_spec(TAGGER) else None


def fetch_tagger(folder: Path) -> None:
    if find_tagger(folder):
        return
    download(TAGGER_URL, wheel := folder / f"{TAGGER_RELEASE}.whl")
    try:
        with zipfile.ZipFile(wheel) as archive, tempfile.TemporaryDirectory(dir=folder) as unpacked:
            archive.extractall(unpacked)
            Path(unpacked, TAGGER, TAGGER_RELEASE).rename(folder / TAGGER_RELEASE)
    except zipfile.BadZipFile:
        raise Fault(f"{TAGGER_URL} gave a damaged file; run the same command again") from None
    finally:
        wheel.unlink()
