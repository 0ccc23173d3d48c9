"""A secret that is longer than what is read of an error."""

import pytest

import fsm

LINE = "Zq9x" * 16


@pytest.mark.parametrize(
    "secret",
    [
        f"password={LINE * 5000}",
        f"Authorization: Bearer eyJ{LINE * 5000}",
        "\n".join(["-----BEGIN PRIVATE KEY-----", *[LINE] * 5000, "-----END PRIVATE KEY-----"]),
    ],
    ids=["password", "header", "private key"],
)
@pytest.mark.parametrize("given_as", [str, RuntimeError])
def test_its_end_does_not_leak(secret, given_as):
    reason = fsm.classify(given_as(f"sending {secret} was refused")).reason
    assert "Zq9x" not in reason
    assert reason.endswith("was refused")
