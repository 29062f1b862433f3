import pytest

from veto_core.redaction import Secrets, redact

KEY = "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIEow\nIBAAKC\n-----END RSA PRIVATE KEY-----"


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("id {} here", "AKIA" + "IOSFODNN7EXAMPLE"),
        ("use {}.", "ghp_" + "a1B2" * 9),
        ("use {}.", "glpat-" + "a1B2" * 5),
        ("key {}", "sk-ant-api03-" + "x9" * 20),
        ("{} ", "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl"),
        ("before\n{}\nafter", KEY),
        ("postgres://app:{}@db.example/main", "p@ss!word"),
        ("curl -H 'Authorization: Bearer {}' corp.example", "abc123def"),
        ("Authorization: Basic {}", "dXNlcjpwYXNzd29yZA=="),
        ('{{"db_password": "{}", "user": "app"}}', "two words"),
        ('"{{\\"apiKey\\": \\"{}\\"}}"', "nested"),
        ("https://corp.example/?access_token={}&page=2", "abcdef"),
        ("export AWS_SECRET_ACCESS_KEY={}\n", "wJalrXUtnFEMI/K7MDENG"),
        ("login --password {} --user app", "hunter2"),
        ("My password is {}.", "hunter2"),
        ("<user>app</user><password>{}</password>", "two words"),
        ("CREATE USER app WITH PASSWORD '{}';", "swordfish"),
        ("curl -s -u app:{} corp.example", "swordfish"),
        ("mysql -u app -p{} main", "swordfish"),
        ("sshpass -p '{}' ssh corp.example", "swordfish"),
    ],
)
def test_the_secret_goes_and_the_rest_stays(text, secret):
    assert redact(text.format(secret)) == text.format("REDACTED-1")


def test_ordinary_values_stay():
    plain = {
        "to": "auditor@corp.example",
        "iban": "GB82WEST12345698765432",
        "url": "https://8.8.8.8:8443/a?b=c",
        "id": "0b9e6c1e-3f0a-4d57-9a55-1f6f0c2d8e11",
        "max_tokens": 500,
        "shipping": "spin: 3",
        "body": "The bearer of this letter says the password is wrong. token=${TOKEN}",
        "use_token": True,
        "source": "login(password: string); mkdir -pv a; docker run -u 1000:1000 b",
        "header": {"name": "Accept", "value": "text/html"},
        "properties": {"password": {"type": "string"}},
    }
    assert redact(plain) == plain


def test_a_secret_has_one_number_wherever_it_stands():
    value = ["Use swordfish, not swordfishes", {"password": "swordfish", "pin": 1234}]
    assert redact(value) == [
        "Use REDACTED-1, not swordfishes",
        {"password": "REDACTED-1", "pin": "REDACTED-2"},
    ]


def test_a_secret_that_another_value_names_is_known():
    assert redact("Use swordfish", Secrets([{"password": "swordfish"}])) == "Use REDACTED-1"


@pytest.mark.parametrize(
    "shape",
    [
        lambda secret: {"credentials": {"user": "auditor", "phrase": secret}},
        lambda secret: {"user": "auditor", "pass": secret},
        lambda secret: {"api_keys": [secret]},
        lambda secret: {"env": [{"name": "DB_PASSWORD", "value": secret}]},
        lambda secret: {"token": {"type": "bearer", "value": secret}},
    ],
)
def test_a_name_need_not_be_the_key_of_its_secret(shape):
    assert redact(shape("swordfish")) == shape("REDACTED-1")


def test_a_secret_goes_in_its_escaped_spellings_too():
    known = Secrets([{"password": 'sw"ord/fïsh'}])
    assert redact(['"sw\\"ord/f\\u00efsh"', "?p=sw%22ord%2Ff%C3%AFsh"], known) == [
        '"REDACTED-1"',
        "?p=REDACTED-2",
    ]


def test_a_known_secret_inside_a_longer_one_leaves_no_rest():
    known = Secrets([{"password": "swordfish"}])
    assert redact("token=swordfish-and-more", known) == "token=REDACTED-1"


def test_a_weak_password_renames_no_argument():
    assert redact({"password": "password"}) == {"password": "REDACTED-1"}


@pytest.mark.parametrize("others", [0, 200], ids=["few", "many"])
def test_secrets_that_overlap_leave_no_rest(others):
    named = ["swordfish-and-more", "and-more-besides", *(f"other-{n}" for n in range(others))]
    text, _ = redact(["a swordfish-and-more-besides b", {"api_keys": named}])
    assert text == "a REDACTED-1REDACTED-2 b"


def test_a_name_counts_within_json_text_too():
    text = '{"env": [{"name": "DB_PASSWORD", "value": "%s"}]}'
    assert redact(text % "swordfish") == text % "REDACTED-1"


def test_a_logs_placeholder_stays_whole():
    kept = "REDACTED-secret-0123456789abcdef"
    value = {"token": kept, "note": f"password={kept}", "password": "secret"}
    assert redact(value) == value | {"password": "REDACTED-1"}


def test_the_patterns_that_re2_runs_find_their_tokens_beside_any_text():
    tokens = ["AKC" + "a1" * 8, "xoxb-12-34-" + "ab" * 8, "a" * 32 + "-us12", "Ab3" * 14 + "xy"]
    text = "é\ud800 {} {} {} ibm_cloud_key = {} \n"
    assert redact(text.format(*tokens)) == text.format(*(f"REDACTED-{n}" for n in range(1, 5)))


@pytest.mark.parametrize("text", ['"one\\n{}"', "?q=use%20{}"])
def test_a_short_secret_goes_after_an_escape(text):
    known = Secrets([{"password": "swordfish"}])
    assert redact(text.format("swordfish"), known) == text.format("REDACTED-1")
