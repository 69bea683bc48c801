"""Write SQL tasks whose house rules the schema does not show, and a short prompt for a small executor.

    python benchmarks/house_rules.py FOLDER

Sales are kept in cents and asked for in euros, and a member is active if `state` is 7.
"""

import csv
import random
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

CITIES = ["Oslo", "Lima", "Rome", "Cairo", "Delhi", "Quito", "Accra", "Hanoi", "Perth", "Porto", "Lyon"]
CITIES += ["Graz", "Bern", "Riga", "Split"]
SALES = "SELECT sum(amount) / 100.0 FROM sale WHERE city = '{}'"
MEMBERS = "SELECT count(*) FROM member WHERE city = '{}' AND state = 7"
QUESTIONS = {
    "What are the total sales in {}, in euros?": SALES,
    "How many euros of sales did {} bring?": SALES,
    "How many active members are in {}?": MEMBERS,
    "Count the active members of {}.": MEMBERS,
}
PROMPT = """{% block system %}
Reply with one SQLite query and nothing else.
{{ background }}
{% endblock %}
{% block user %}
{% if skills %}
{{ skills }}

{% endif %}
Question: {{ task }}
{% endblock %}
"""


def main(folder: Path) -> None:
    folder.mkdir(parents=True)
    rng = random.Random(0)
    with closing(sqlite3.connect(folder / "club.sqlite")) as database, database:
        database.execute("CREATE TABLE sale (city TEXT, amount INTEGER)")
        database.execute("CREATE TABLE member (city TEXT, state INTEGER)")
        for city in CITIES * 40:
            database.execute("INSERT INTO sale VALUES (?, ?)", (city, rng.randrange(100, 9999)))
            database.execute("INSERT INTO member VALUES (?, ?)", (city, rng.choice([1, 3, 7, 7, 7, 7])))
    rows = [
        ("club", ask.format(city), query.format(city)) for ask, query in QUESTIONS.items() for city in CITIES
    ]
    with (folder / "tasks.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("db_id", "question", "query"), *rows])
    (folder / "executor.jinja").write_text(PROMPT)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
