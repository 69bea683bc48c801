import json
import sqlite3
from contextlib import closing

import pytest

from skillos import InputError, envs
from skillos.envs.sql import queries
from skillos.errors import Fault

SETUP = """
CREATE TABLE staff (id INTEGER PRIMARY KEY, name TEXT, team TEXT, pay REAL);
INSERT INTO staff VALUES (1, 'Ana', 'ops', 0.1), (2, 'Bo', 'dev', 0.2), (3, 'Cy', 'dev', 0.2),
    (4, 'Di', 'ops', 0.7), (5, 'Bo', NULL, 0.4);
"""
GOLD = {
    "SELECT name, team FROM staff WHERE pay > 0.15": (
        ["select team, name from staff where not pay <= 0.15 order by id desc;"],
        ["SELECT name, team FROM staff", "SELECT name FROM staff WHERE pay > 0.15"],
    ),
    "SELECT name FROM staff": (
        ["SELECT s.name FROM staff s ORDER BY 1"],
        ["SELECT DISTINCT name FROM staff"],
    ),
    "SELECT name FROM staff ORDER BY pay": (
        ["SELECT name FROM staff ORDER BY pay, name DESC"],
        ["SELECT name FROM staff ORDER BY pay DESC", "SELECT name FROM staff"],
    ),
    "SELECT name FROM staff ORDER BY pay LIMIT 2; -- the least": (
        ["SELECT name FROM staff ORDER BY pay, id DESC LIMIT 2"],
        ["SELECT name FROM staff ORDER BY pay LIMIT 2 OFFSET 1", "VALUES ('Bo'), ('Ana')"],
    ),
    "SELECT sum(pay) FROM (SELECT pay FROM staff ORDER BY id)": (
        ["SELECT avg(pay) * count(*) FROM staff", "WITH t AS (SELECT 1.6 x) SELECT x FROM t"],
        ["SELECT 1.6001", "SELECT '1.6'"],
    ),
    "SELECT count(*) FROM staff WHERE name = 'order by'": (
        ["SELECT 0.0"],
        ["SELECT NULL", "SELECT 1 WHERE 0"],
    ),
    "SELECT name FROM staff WHERE 0": (["SELECT team FROM staff WHERE id > 9"], ["", "-- nothing", "SELEKT"]),
}


def spider(folder, databases=6):
    rows = []
    for number in range(databases):
        (home := folder / "database" / f"firm_{number}").mkdir(parents=True)
        with closing(sqlite3.connect(home / f"firm_{number}.sqlite")) as db:
            db.executescript(SETUP)
        rows += [
            {"db_id": home.name, "question": f"Question {n} on staff?", "query": gold, "sql": {}}
            for n, gold in enumerate(GOLD)
        ]
    (folder / "train_spider.json").write_text(json.dumps(rows[len(GOLD) :], indent=1))
    (folder / "dev.json").write_text(json.dumps(rows[: len(GOLD)], indent=1))
    return folder


@pytest.fixture
async def env(tmp_path):
    async with envs.make("sql", path=spider(tmp_path), timeout=0.5, max_rows=1000, workers=1) as env:
        yield env


async def play(env, task, *replies):
    return (await env.follow(task, [env.read_action(reply) or "answer" for reply in replies])).steps[-1].after


async def test_on_a_held_out_database_other_ways_win_and_other_rows_lose(env):
    families = [{task.family for task in env.tasks(split)} for split in ("train", "val", "test")]
    assert [len(each) for each in families] == [4, 1, 1] and len(set().union(*families)) == 6
    for task, (gold, (right, wrong)) in zip(env.tasks("test"), GOLD.items(), strict=True):
        for query in (gold, *right, *wrong):
            assert (await play(env, task, f"So:\n```sql\n{query}\n```")).success == (query not in wrong), (
                query
            )


async def test_the_executor_looks_first_and_sees_the_schema_which_is_not_searched(env):
    task = env.tasks("test")[1]
    seen = await play(env, task, "<action>look SELECT name, team FROM staff WHERE id > 3</action>")
    assert (seen.text, seen.done) == ("Di | ops\nBo | None", False)
    assert "pay" in (await play(env, task, "look PRAGMA table_info(staff)")).text
    assert (await play(env, task, "look SELECT value FROM json_each('[7]')")).text == "7"
    assert "CREATE TABLE staff" in env.background(task) and "CREATE" not in task.text
    assert (await env.transcript(task)).success


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM staff RETURNING name",
        "SELECT 1; DROP TABLE staff",
        "CREATE TEMP TABLE t AS SELECT 1",
        "ATTACH '{folder}/new.db' AS other",
        "VACUUM INTO '{folder}/copy.db'",
        "PRAGMA journal_mode = WAL",
        "UPDATE sqlite_master SET sql = ''",
        "SELECT load_extension('{folder}/none')",
        "SELECT zeroblob(1000000000)",
        "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT max(x) FROM n",
        "WITH RECURSIVE n(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM n) SELECT x FROM n",
    ],
)
async def test_a_query_that_writes_attaches_or_never_ends_loses_and_harms_nothing(env, tmp_path, query):
    def files():
        return {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}

    before = files()
    end = await play(env, env.tasks("test")[0], f"answer {query.format(folder=tmp_path)}")
    assert end.done and not end.success and end.text.startswith("Error") and files() == before


async def test_birds_layout_and_a_broken_gold_query(tmp_path):
    (spider(tmp_path, 3) / "database").rename(tmp_path / "dev_databases")
    (tmp_path / "train_spider.json").unlink()
    row = {"question": "Who?", "SQL": "SELECT nobody", "evidence": "Pay is yearly.", "difficulty": "moderate"}
    (tmp_path / "dev.json").write_text(json.dumps([row | {"db_id": f"firm_{n}"} for n in range(3)]))
    async with envs.make("sql", path=tmp_path) as env:
        [task] = env.tasks("train")
        assert task.difficulty == 2 and env.background(task).endswith("Pay is yearly.")
        with pytest.raises(Fault, match="no such column"):
            await play(env, task, "SELECT 1")
    (tmp_path / "tasks.csv").write_text("question;query;db_id\nWho?;SELECT 1;../firm_1\n")
    with pytest.raises(InputError, match="did you mean 'firm_1'"):
        envs.make("sql", path=tmp_path / "tasks.csv").tasks("all")


def test_only_an_outer_order_by_counts():
    ordered = ["SELECT a FROM t ORDER BY a", "SELECT ')' FROM (SELECT 1) order\nby 1"]
    loose = ["SELECT rank() OVER (ORDER BY a) FROM t", "SELECT [order] FROM t -- order by"]
    assert [bool(queries._untied(query, 1)) for query in ordered + loose] == [True, True, False, False]
