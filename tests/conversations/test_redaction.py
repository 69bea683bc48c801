"""Secrets go, and ordinary values stay."""

import json

import pytest

from skillos.config.logs import Redact
from skillos.conversations.redaction import Redactor

KEY = "q7Zr2Lm9Xc4Vb8Nt5Kd1Hs6Pw3Fy0Ga"


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("DB_PASS={}", "x"),
        ("deploy --password {} --verbose", "x"),
        ("mysql -u root -p{} shop", "x"),
        ("password={}", "a&b"),
        ("https://example.com/?password={}&page=2", "a&b"),
        ("Server=db;Pwd={};Database=shop", "mango"),
        ('{{"password": "{}", "user": "ann"}}', "two words"),
        ("postgres://app:{}@db/shop", "p@ss"),
        ("- name: DB_PASSWORD\n  value: {}\n", "mango"),
        ("My password is {}, thanks.", "Tiger!42"),
        ("密码\uff1a{}", "Tiger42"),
        ('psk="{}"', "mango"),
        ("pwd - {}", "Tiger42"),
        ("sqlplus app/{} as sysdba", "mango"),
        ("rabbitmqctl add_user ann {}", "mango"),
        ('process.env.JWT_SECRET || "{}"', KEY),
        ("Your access token:\n{}", KEY),
        ("Café: Authorization: Bearer {}", KEY),
        ("define('DB_PASSWORD', '{}');", "Tiger42"),
        ("echo ann:{} | chpasswd", "Tiger#42x"),
        ("key={}", KEY),
        ("é [{}, 2]", "sk-proj-" + KEY),
    ],
)
@pytest.mark.parametrize("written", [str, lambda text: json.dumps({"command": text}, ensure_ascii=False)])
def test_a_secret_goes_whole_and_alone(text, secret, written):
    redactor, clean = Redactor(Redact()), written(text.format("[REDACTED]"))
    assert redactor.text(written(text.format(secret))) == clean == redactor.text(clean)


@pytest.mark.parametrize(
    "text",
    [
        '{"key": "SHOP-4821", "issue_key": "SHOP-3310"}',
        "sort_key=created_at_2024 cache_key=user_42_profile_v2",
        "PWD=/home/dev/api OLDPWD=/srv/app2",
        f"next_page_token={KEY} max_tokens=4096",
        "def login(user: str, password: str): connect(password=password, token=os.environ['T'])",
        "password: ${DB_PASSWORD}\nDB_PASS=$SECRET\napi_key: <your key>",
        "Forgot your password: click here. The password is incorrect.",
        "mysql -u root -p shop; mkdir -p logs; docker run -p 80:80 web",
        "Commit 3fa9c21d hashes each password with sha256 in auth_v12.py",
        "boarding_pass=AB12345X, tests pass: 12",
    ],
)
def test_an_ordinary_value_stays(text):
    assert Redactor(Redact()).text(text) == text


def test_a_secret_that_is_labelled_once_goes_everywhere():
    texts = ["password=Tiger!4821", 'login({"with": "Tiger!4821"})', "Was it Tiger!4821?"]
    assert not any("Tiger" in text or "4821" in text for text in Redactor(Redact()).texts(texts))


def test_a_secret_that_this_process_holds_goes_with_no_label(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "plain-words-only")
    monkeypatch.setenv("MINE", "other-plain-words")
    assert Redactor(Redact(), ["MINE"]).text("plain-words-only other-plain-words") == "[REDACTED] [REDACTED]"
