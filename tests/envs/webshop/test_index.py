"""Fetching the data, and building and opening the index."""

import io
import shlex
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import pytest

from skillos import cli
from skillos.envs import make, webshop
from skillos.envs.webshop import data, index
from skillos.errors import InputError

ITEMS, LABELS, HUMAN = data.FILES["small"]
SAMPLE = Path(__file__).parents[2] / "samples/webshop-index-1.sql"


def goals(folder, **options):
    return make("webshop", path=folder, **options).tasks("test")


def test_a_missing_index_names_its_path_and_a_command_that_builds_it(corner_shop, tagger, capsys):
    for small, full in zip(data.FILES["small"], data.FILES["full"], strict=True):
        (corner_shop / small).rename(corner_shop / full)
    with pytest.raises(InputError) as error:
        goals(corner_shop)
    problem, command = str(error.value).split("; run: skillos ")
    assert str(corner_shop / "index-full.sqlite") in problem
    cli.main(shlex.split(command))
    assert "3 products, 2 human goals, 3 synthetic goals" in capsys.readouterr().out
    assert len(goals(corner_shop)) == 2


def test_missing_files_and_a_missing_tagger_name_the_command(corner_shop, monkeypatch):
    with pytest.raises(InputError, match=r"items_shuffle\.json is missing; run: skillos data webshop"):
        goals(corner_shop / "absent")
    monkeypatch.setattr(data, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="en_core_web_sm; run: skillos data webshop"):
        make("webshop", path=corner_shop).open(goals(corner_shop)[0])


def test_skillos_data_goes_on_after_a_cut(corner_shop, server, tmp_path, monkeypatch, capsys):
    with ZipFile(wheel := io.BytesIO(), "w") as archive:
        archive.writestr(f"{data.TAGGER}/{data.TAGGER_RELEASE}/meta.json", "{}")
    server.files = {data.DRIVE_IDS[file.name]: file.read_bytes() for file in corner_shop.iterdir()}
    server.body, server.cut = wheel.getvalue(), 100
    for name, value in {
        "DRIVE": server.url,
        "TAGGER_URL": server.url,
        "find_spec": lambda name: None,
    }.items():
        monkeypatch.setattr(data, name, value)
    command = ["data", "webshop", f"env.path={tmp_path / 'new'}", "env.catalogue=small"]
    with pytest.raises(SystemExit):
        cli.main(command)
    assert "closed after 100 of" in capsys.readouterr().err
    for _ in range(2):
        cli.main(command)
        assert "WebShop is ready" in capsys.readouterr().out
    assert server.ranges == [None, "bytes=100-", None, None, None]
    assert goals(tmp_path / "new") == goals(corner_shop)
    assert Path(data.find_tagger(tmp_path / "new"), "meta.json").exists()


def test_workers_share_one_build_and_need_only_the_index(corner_shop, monkeypatch):
    builds = []
    monkeypatch.setattr(webshop, "build", lambda *files: builds.append(index.build(*files)))
    with ThreadPoolExecutor(4) as workers:
        first, *others = workers.map(goals, [corner_shop] * 4)
    for name in data.FILES["small"]:
        (corner_shop / name).unlink()
    assert [*others, goals(corner_shop)] == [first] * 4 and len(builds) == 1


def test_an_index_of_other_files_is_built_again(corner_shop):
    goals(corner_shop)
    (corner_shop / HUMAN).write_text((corner_shop / HUMAN).read_text().replace("whistles.", "sings."))
    assert "a kettle that sings" in [task.text for task in goals(corner_shop)]


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(KeyboardInterrupt, KeyboardInterrupt), (sqlite3.OperationalError("disk is full"), InputError)],
)
def test_a_build_that_stops_leaves_no_index(corner_shop, monkeypatch, failure, raised):
    def stop(self):
        raise failure

    with monkeypatch.context() as patch, pytest.raises(raised):
        patch.setattr(index.Block, "postings", stop)
        goals(corner_shop)
    assert not list(corner_shop.glob("index*"))
    (corner_shop / "index-small.sqlite.partial").write_text("what a kill leaves")
    assert len(goals(corner_shop)) == 2


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        (ITEMS, lambda text: text[:-20], "is not whole UTF-8 JSON"),
        (ITEMS, lambda text: "[]", "holds no products"),
        (
            ITEMS,
            lambda text: text.replace('"category"', '"kind"'),
            "product 1: missing or malformed: 'category'",
        ),
        (LABELS, lambda text: "", "is not whole UTF-8 JSON"),
        (HUMAN, lambda text: '{"A1": {"attributes": []}}', "is not WebShop's file of that name"),
    ],
)
def test_a_damaged_file_is_named(corner_shop, name, change, message):
    (corner_shop / name).write_text(change((corner_shop / name).read_text()))
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        goals(corner_shop)


def test_a_file_that_is_no_index_is_named_and_kept(corner_shop):
    (notes := corner_shop / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"notes\.txt is no whole WebShop index"):
        goals(corner_shop, index=notes)
    assert notes.read_text() == "mine"


def test_too_many_goals_are_refused(corner_shop, monkeypatch):
    monkeypatch.setattr(webshop, "MAX_GOALS", 2)
    with pytest.raises(InputError, match="3 synthetic goals, past the limit of 2"):
        goals(corner_shop, goals="synthetic")


def test_format_1_opens_and_a_later_one_is_refused(corner_shop, tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "index-small.sqlite")) as db:
        db.executescript(SAMPLE.read_text())
        assert goals(tmp_path) == goals(corner_shop)
        shop = index.ProductIndex(file)
        assert [shop.product(number).title for number in shop.search("kettles")] == ["Copper Kettle"]
        db.executescript("UPDATE about SET json = json_set(json, '$.format', 99)")
    with pytest.raises(InputError, match="has format 99"):
        goals(tmp_path)
