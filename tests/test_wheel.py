"""The wheel, built from a git URL and installed into an empty environment away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command, cwd):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    return subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)


def git_url(folder):
    """Of a new repository that holds the working tree, without what git ignores."""
    git = ["git", f"--git-dir={folder}", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    tree = [*git, f"--work-tree={ROOT}"]
    for command in (
        [*git, "init", "--bare"],
        [*tree, "add", "."],
        [*tree, "commit", "--no-gpg-sign", "-mAll"],
    ):
        subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    return f"git+{folder.as_uri()}"


@pytest.mark.slow
def test_the_wheel_is_whole_and_its_base_install_is_small(tmp_path):
    pip = [sys.executable, "-m", "pip"]
    built = run(*pip, "wheel", "--no-deps", git_url(tmp_path / "skillos.git"), cwd=tmp_path)
    assert built.returncode == 0, built.stderr
    (wheel,) = tmp_path.glob("*.whl")
    shipped = {name.removeprefix("skillos/") for name in zipfile.ZipFile(wheel).namelist()}
    for folder, top in [
        ("skillos", ROOT / "skillos"),
        *((name, ROOT) for name in ("configs", "recipes", "slurm")),
    ]:
        files = [file for file in (ROOT / folder).rglob("[!.]*") if file.is_file() and file.suffix != ".pyc"]
        assert files and {file.relative_to(top).as_posix() for file in files} <= shipped

    venv.create(tmp_path / "env")
    python, skillos = tmp_path / "env/bin/python", tmp_path / "env/bin/skillos"
    # With no constraints, so that each dependency comes at its newest.
    installed = run(*pip, "--python", python, "install", "--no-compile", wheel, cwd=tmp_path)
    assert installed.returncode == 0, installed.stderr
    assert "train" in run(skillos, "--help", cwd=tmp_path).stdout
    assert "pip install '.[train]'" in run(skillos, "train", "recipe=smoke", cwd=tmp_path).stderr

    evaluated = run(python, ROOT / "scripts/check_install.py", cwd=tmp_path)
    assert evaluated.returncode == 0, evaluated.stderr

    # The extra is borrowed from this environment, which spares a second copy of torch.
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    for folder in packages.iterdir():  # whose versions must fit the borrowed ones
        if not folder.name.startswith("skillos"):
            shutil.rmtree(folder) if folder.is_dir() else folder.unlink()
    (packages / "extras.pth").write_text(sysconfig.get_path("purelib"))
    assert str(packages) in run(python, "-c", "import skillos; print(skillos.__file__)", cwd=tmp_path).stdout
    trained = run(skillos, "train", "recipe=smoke", "run.dir=smoke", cwd=tmp_path)
    assert trained.returncode == 0, trained.stderr
    assert (tmp_path / "smoke/report.html").exists()
