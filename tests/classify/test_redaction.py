import json

import pytest

import fsm
from fsm import classify
from fsm.ports.handle import redact

SECRET = "Zq7" * 12

MAX_REASON = 4_000


def clean(text):
    """As the log keeps it."""
    return fsm.classify(fsm.StageError("logic", text)).reason


@pytest.mark.parametrize(
    "template",
    [
        "Incorrect API key provided: {}.",
        "used sk-proj-{} here",
        "ghp_{}",
        "xoxb-{}",
        "AIza{}",
        "eyJ{0}.eyJ{0}.{0}",
        "postgresql://ann:{}@db.test/app",
        "redis://:{}@db.test",
        "postgresql://ann:p@{}@db.test/app",
        "https://{}@git.test/a.git",
        "https://x.test/v1?alt=json&key={}",
        "https://x.test/o?X-Amz-Signature={}",
        "https://hooks.slack.com/services/T1/B2/{}",
        "Authorization: Bearer {}",
        "authorization: Basic {}==",
        "Authorization: {}",
        "Authorization: AWS4-HMAC-SHA256 SignedHeaders=host, Other={}",
        "{{'Authorization': 'Token {}'}}",
        "[(b'authorization', b'Custom {}')]",
        "[(b'x-api-key', b'{}')]",
        "Illegal header value b'Bearer {}\\n'",
        "Cookie: theme=dark; session={}",
        "x-api-key: {}",
        '{{"password": "two words {}"}}',
        '{{\\"client_secret\\": \\"{}\\"}}',
        "AWS_SECRET_ACCESS_KEY=ab/{}",
        "password = {}",
        "Server=db;Pwd={};",
        "deploy --token {}",
        "deploy --password {}",
        "curl -u ann:{} x.test",
        "-----BEGIN RSA PRIVATE KEY-----\nab+/\n{}\n-----END RSA PRIVATE KEY-----",
        "{0}\nab+/{0}==\n-----END PRIVATE KEY-----",
        "key: \x1b[31msk-{}\x1b[0m",
        "\x1b[1mpassword\x1b[0m=\x1b[32m{}",
        "\x1b[38:5:1m\x1b(Bsk-{}",
        "mongodb://ann:two {}@db.test/app",
        r"b'\x1b[31mghp_{}\x1b[0m'",
        r'"first line\nsk-{}"',
        "next=%2Fa%3Fk%3Dsk-{}",
        "input_value='sk-proj-Zq7Zq7...{}'",
        "input_value='postgresql://ann:Zq7Zq7...",
        "eyJZq7Zq7Zq7...{}",
        '{{"password": "{}',
        "api_key\n  String should have at most 8 characters [type=too_long, input_value='{}']",
        "Authorization: SSWS {}",
        "map[Authorization:[Bearer {}]]",
        '{{"Authorization": ["Custom {}"]}}',
        "[('password', '{}')]",
        '{{"auth": "{}"}}',
    ],
)
def test_secrets_are_masked_once(template):
    masked = redact(template.format(SECRET))
    assert "Zq7" not in masked
    assert redact(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "password=swordfish",
        "Authorization: Bearer swordfish",
        "X-Auth-Token: swordfish\nAccept: */*",
        'curl -H "X-Api-Key: swordfish" x.test',
        "USER=ann PASS=swordfish",
        "ftp://a:swordfish@x.test",
        "smtp://ann@x.test:swordfish@mail.test:25",
        "ann:swordfish@tcp(db:3306)/app",
        "Command '['tool', '--password', 'swordfish', '-v']' returned non-zero exit status 1.",
        '["tool","--client-secret","swordfish"]',
        r'"[\"tool\", \"--api-key\", \"swordfish\"]"',
        "['curl', '-u', 'ann:swordfish', 'x.test']",
        "['mysql', '-u', 'ann', '-pswordfish', 'app']",
        "['docker', 'login', '-u', 'ann', '-p', 'swordfish']",
        "tool --db-pass swordfish --fast",
        "keytool -storepass swordfish -list",
        "sshpass -p swordfish ssh -p 22 x.test",
        "redis-cli -h db -a swordfish ping",
        "env DB_PASS=swordfish MYSQL_PWD=swordfish SECRET_KEY_BASE=swordfish make",
        "environ({'DB_PASS': 'swordfish', 'HOME': '/root'})",
        '{"name": "DB_PASSWORD", "value": "swordfish"}',
        "db:\n  password: swordfish\n  port: 5432",
        "{ user: 'ann', password: 'swordfish' }",
        '{:password => "swordfish"}',
        "get(url, auth=('ann', 'swordfish'))",
        "<Password>swordfish</Password>",
        "CREATE ROLE ann PASSWORD 'swordfish';",
    ],
)
def test_a_plain_word_is_masked_where_only_a_secret_can_stand(text):
    assert redact(text) == text.replace("swordfish", "[redacted]")


@pytest.mark.parametrize("password", ["x", "a/b", "12/b", "a#b?c", "p@s:s", "a&b;c", "(a)b$", "né"])
@pytest.mark.parametrize(
    "template",
    [
        "postgresql://ann:{}@db.test:5432/app failed",
        "DB_PASS={} make",
        "tool --password {} -v",
        "tool --password '{} and more' -v",
        "['tool', '--password={} and more']",
        '{{"password": "it\'s \\"{}\\"", "port": 1}}',
    ],
)
def test_a_password_is_masked_whole_whatever_is_in_it(template, password):
    expected = template.replace(" and more", "").replace('it\'s \\"{}\\"', "{}")
    assert redact(template.format(password)) == expected.format("[redacted]")


@pytest.mark.parametrize(
    "prose",
    [
        "The key point: state your assumptions.",
        "Authorization: explain who may approve this.",
        "The secret: shorter sentences. Password: mention the reset flow.",
        "The bearer of bad news needs a basic understanding of bearer authentication.",
        "Use sk-learn-style-estimators for the task-queue-2024-migration-plan.",
        "max_tokens=4096, token: 12, input_tokens: 1234567890",
        "Unexpected token: '}' in sorted(rows, key=len)",
        "See https://x.test:8080/a?page=2 or write to ann@x.test, commit 3f2a9c1d5e7b4a60.",
        "Fix the signature: parseRow takes two arguments.",
        '{"url":"http://x.test:80","owner":"ann@x.test"}',
        "https://x.test:8443/@ann/post and docker://app:v1@sha256:3f2a",
        "--password is required; use --password-stdin or the --token flag",
        "usage: tool [--token TOKEN] [--no-password] file",
        "['psql', '--no-password', 'app'] and ['tool', '--password', '--verbose']",
        "mkdir -p out && docker run -p 80:80 -u 1000:1000 app && mysql -p app",
        "PASS=12 FAIL=0 PWD=/srv bypass=on first_pass=2 PASSWORD_FILE=/run/pw TOKEN_LIMIT=9",
        "Client(token=None), with the columns ('password', 'email')",
        "password: required",
        "check the --api-key you passed, or set --max-token 5",
        "\x1b[31mFAILED\x1b[0m test_token.py",
    ],
)
def test_prose_is_left_alone(prose):
    assert clean(prose) == prose


@pytest.mark.parametrize("gap", ["", " ", "  ", "\t", " " * 40, "\u00a0", r"\t"])
@pytest.mark.parametrize(
    "template",
    [
        "api_key:{gap}{}",
        "api_key{gap}:{gap}'{}'",
        "API_KEY_2{gap}={gap}{}",
        "password{gap}={gap}{}",
        "client_secret:{gap}\n{gap}{}",
        '{{"token"{gap}:{gap}"{}"}}',
        "x-api-key{gap}:{gap}{}",
        "Authorization:{gap}Basic {gap}{}",
        "sent Bearer {gap}{}",
        "Cookie:{gap}session={}",
        "deploy --token {gap}{}",
        "[('password',{gap}'{}')]",
    ],
)
def test_no_white_space_hides_a_secret(template, gap):
    masked = redact(template.format(SECRET, gap=gap))
    assert "Zq7" not in masked
    assert redact(masked) == masked


def written(arguments):
    """A call's arguments in each way that they may be written down."""
    call = ", ".join(f"{name}={value!r}" for name, value in arguments.items())
    return [call, f"pay({call})", repr(arguments), json.dumps(arguments, default=bytes.decode)]


@pytest.mark.parametrize(
    "arguments",
    [
        *({name: "swordfish"} for name in ("api_key", "apiKey", "token", "secret", "pwd", "auth")),
        {"token": "it's swordfish"},
        {"password": b"swordfish"},
        {"authorization": "swordfish"},
        {"headers": {"Authorization": "Bearer swordfish"}},
        {"headers": {"X-Api-Key": "swordfish"}},
        {"cookies": {"session": "swordfish"}},
        {"api_keys": ["other", "swordfish"]},
        {"credentials": ("ann", "swordfish")},
        {"settings": {"db": {"password": "swordfish"}}},
        {"body": '{"api_key": "swordfish"}'},
        {"url": "postgresql://ann:swordfish@db.test/app"},
        {"key": f"swordfish{SECRET}"},
        {"maps_key": f"swordfish{SECRET}"},
    ],
    ids=str,
)
def test_a_secret_among_a_calls_arguments_is_masked(arguments):
    for text in written({"order": 7, **arguments, "euros": 5}):
        masked = redact(text)
        assert "swordfish" not in masked
        assert "euros" in masked
        assert redact(masked) == masked


@pytest.mark.parametrize("name", ["order", "key", "idempotency_key", "max_tokens", "author", "ref"])
@pytest.mark.parametrize(
    "value",
    [
        7,
        12345678901234567890123,
        "order-7",
        "refund:order-20310504-0007",
        "reports/2031/q1-summary.pdf",
        "6f1c2a9e-3b7d-4c58-9a10-e2d4b6f80c13",
        "6f1c2a9e3b7d4c589a10e2d4b6f80c13",
        "3f2a9c1",
        "3f2a9c1d5e7b4a603f2a9c1d5e7b4a603f2a9c1d",
        "ann@x.test",
        ["a", "b"],
    ],
    ids=str,
)
def test_ordinary_arguments_are_left_alone(name, value):
    texts = written({name: value, "token": None, "password": ""})
    assert list(map(redact, texts)) == texts


def test_a_secret_is_masked_however_far_its_name_is_from_what_is_kept():
    assert "Zq7" not in clean("x " * 3_000 + f'password="{"Zq7 " * 3_000}"')


def test_clean_keeps_the_head_and_tail_and_can_be_encoded():
    text = clean("head \ud800" + "x" * 10_000 + " tail")
    assert len(text) <= MAX_REASON
    assert text.encode().startswith("head \ufffd".encode())
    assert text.endswith(" tail")


def test_a_secret_across_the_cut_is_masked_first():
    assert "Zq7" not in clean("x " * 3_000 + f"token={SECRET} " + "y" * (MAX_REASON // 2 - 20))


@pytest.mark.parametrize("shift", range(0, 60, 7))
@pytest.mark.slow
def test_no_cut_leaves_half_a_secret(shift):
    """So much is masked here that the cut of what is too long to read comes into view."""
    line = f"token={SECRET * 40} "
    error = RuntimeError("x" * shift + " " + line * 200 + "y" * shift)
    assert "Zq7" not in classify(error).reason
