import pytest

from fsm._classify import clean, redact
from fsm._limits import MAX_REASON

SECRET = "Zq7" * 12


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
    ],
)
def test_secrets_are_masked_once(template):
    masked = redact(template.format(SECRET))
    assert "Zq7" not in masked
    assert redact(masked) == masked


@pytest.mark.parametrize(
    "text", ["password=swordfish", "Authorization: Bearer swordfish", "ftp://a:swordfish@x.test"]
)
def test_a_plain_word_is_masked_where_only_a_secret_can_stand(text):
    assert redact(text) == text.replace("swordfish", "[redacted]")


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
    ],
)
def test_prose_is_left_alone(prose):
    assert clean(prose) == prose


def test_clean_keeps_the_head_and_tail_and_can_be_encoded():
    text = clean("head \ud800" + "x" * 10_000 + " tail")
    assert len(text) <= MAX_REASON
    assert text.encode().startswith("head \ufffd".encode())
    assert text.endswith(" tail")


def test_a_secret_across_the_cut_is_masked_first():
    assert "Zq7" not in clean("x " * 3_000 + f"token={SECRET} " + "y" * (MAX_REASON // 2 - 20))
