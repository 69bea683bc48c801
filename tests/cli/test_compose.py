from pathlib import Path

import pytest

from skillos import InputError
from skillos.cli.compose import compose
from skillos.envs import make

RECIPE = "defaults: [smoke, _self_]\nseed: 7\nenv:\n  path: données/消息.csv\n"


@pytest.mark.parametrize(
    "path",
    [
        "données/消息.csv",
        "my data (copy) [2], final.csv",
        "[old] data [2]",
        "{draft}",
        "it's a=b #1*.csv",
        "${HOME}/a",
        "C:\\new\\016\\",
        "016",
        "true",
    ],
)
def test_a_path_arrives_as_it_was_typed(path):
    config = compose([f"env.path={path}", f"run.dir={path}", f"curator={path}"])
    assert (config.env["path"], config.run.dir, config.curator.model) == (path, Path(path), path)


def test_lists_nulls_quotes_and_the_home_folder():
    urls = ["http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1"]
    args = [
        f"executor.base_url=[{','.join(urls)}]",
        "executor=null",
        "run.dir=~/a",
        "env.options=['é', 'a (b)']",
    ]
    config = compose(["recipe=smoke", *args, "env.path='null'"])
    assert (config.executor.base_url, config.executor.model, config.run.dir) == (
        urls,
        None,
        Path.home() / "a",
    )
    assert (config.env["options"], config.env["path"]) == (["é", "a (b)"], "null")


def test_another_environment_drops_the_recipes_keys():
    assert compose(["recipe=smoke", "env.seed=1"]).env["stream_messages"] == 2
    assert compose(["recipe=smoke", "env.seed=1", "env=table"]).env == {"name": "table", "seed": 1}


@pytest.mark.parametrize(
    "text",
    [RECIPE, "\ufeff" + RECIPE, RECIPE.replace("\n", "\r\n"), f"# Mine\n---\n{RECIPE.rstrip()}"],
    ids=range(4),
)
def test_a_recipe_as_people_save_it(tmp_path, text):
    (file := tmp_path / "mes [2] recettes é" / "v1.2 (é).yaml").parent.mkdir()
    file.write_bytes(text.encode())
    config = compose([f"recipe={file}", "train.steps=5"])
    assert (config.seed, config.env["path"]) == (7, "données/消息.csv")
    assert (config.executor.model, config.train.steps) == ("tiny", 5)


def test_a_recipe_means_what_the_same_overrides_do(tmp_path):
    (file := tmp_path / "mine.yaml").write_text(
        "run: {dir: ~/a}\nenv: {_target_: a.B, index: ~/b, id: '016'}"
    )
    config = compose([f"recipe={file}"])
    assert config.run.dir == Path.home() / "a"
    assert config.env == {"name": "custom", "_target_": "a.B", "index": str(Path.home() / "b"), "id": "016"}
    assert config.env == compose(["env._target_=a.B", "env.index=~/b", "env.id=016"]).env


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("train.steps: 5", "'train.steps': in a file, nest the keys"),
        ("rewards: {custom: {mine: {weight: 1}}}", "rewards.custom.mine._target_ is required"),
        ("env:\n  name:\n", "unknown env"),
    ],
)
def test_a_misplaced_or_absent_key_is_named(tmp_path, text, cause):
    (file := tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError, match=cause):
        make(**compose([f"recipe={file}"]).env)


CHAIN = "a0: &a0 1\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(130))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("seed: 1\ntrain:\n\tsteps: 2\n", "line 3: found character"),
        ("seed: 1\nseed: 2\n", "line 2: found duplicate key seed"),
        ("seed: 1\n---\nseed: 2\n", "line 2: but found another document"),
        ("seed: 1\nbackend:\xa0torch\n\nrun: {}\n", "line 2: could not find expected ':'"),
        ("", "'key: value'"),
        ("train:\n  steps: 060\n", "line 2: YAML reads 060 as 48"),
        ("env: {label: 1:30}\n", "line 1: YAML reads 1:30 as 90"),
        ("run: {dir: 1.10}\n", "line 1: YAML reads 1.10 as 1.1"),
        ("env:\n  text_column: No\n", "line 2: YAML reads No as False"),
        ("run: {dir: 1e-3}\n", "YAML reads 1e-3 as 0.001"),
        ("- seed\n", "'key: value'"),
        ("seed 1\n", "'key: value'"),
        ("env: alfworld\n", "env: {name: alfworld}"),
        ("defaults: [smok]\n", "smok"),
        ("seed: ${absent}\n", "absent"),
        ("seed: !!python/object/apply:os.getpid []\n", "line 1: could not determine a constructor"),
        ("seed: &a [*a]\n", "expands to more than"),
        (CHAIN, "nested more than"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_in_a_recipe_names_the_file_and_the_cause(tmp_path, text, cause):
    (file := tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(InputError) as refusal:
        compose([f"recipe={file}"])
    [line] = str(refusal.value).splitlines()
    assert str(file) in line and cause in line
