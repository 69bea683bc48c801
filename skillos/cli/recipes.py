"""usage: skillos recipes [NAME]

List the shipped recipes by purpose, with the hardware and the time that each needs. With a NAME, print that
recipe's file. A time with ~ is an estimate; on GPUs it is for the training alone, on H100s. A time with ? is
unknown, since it depends on your data or has not been measured. A _fast recipe takes fewer GPU-hours.
"""

import re

from skillos.errors import InputError

PURPOSES = (
    "Try it out",
    "Train a small curator",
    "Compare methods",
    "Train on GPUs",
    "Reproduce the paper",
)
LISTING = re.compile(r"^# Purpose: (.+) \| (.+) \| (.+) \| (.+)$", re.MULTILINE)
"""A line of each recipe's header: its purpose, what it does, its hardware and its time."""


def main(args: list[str]) -> None:
    from skillos.config.recipes import Recipe, shipped_recipes
    from skillos.core.files import read_text

    if len(args) > 1:
        raise InputError("name at most one recipe: skillos recipes [NAME]")
    if args and (file := Recipe.find(args[0], ()).file):
        print(read_text(file), end="")
        return
    files = sorted(shipped_recipes().glob("*.yaml"))
    listed = [(file.stem, *LISTING.findall(read_text(file))[0]) for file in files]
    for purpose in PURPOSES:
        print(purpose)
        for name, _, does, hardware, time in (row for row in listed if row[1] == purpose):
            print(f"  {name:25}{does:46}{hardware:9}{time}")
