"""Errors of parsers and validators, on a model's answer and on what is not one."""

import json
import os

import httpx
import jsonschema
import pydantic
import pytest
import requests

from fsm import classify
from support.http import Reply, serve


class Invoice(pydantic.BaseModel):
    total: int
    lines: list[int] = []
    password: int = 0


class AppSettings(pydantic.BaseModel):
    port: int


def failure_of(call, *arguments):
    with pytest.raises(Exception) as raised:
        call(*arguments)
    return classify(raised.value)


def against_a_schema(value):
    jsonschema.validate(
        value, {"properties": {"total": {"type": "integer"}}, "required": ["total"]}
    )


NO_INTEGER = "Input should be a valid integer, unable to parse string as an integer"


@pytest.mark.parametrize(
    ("parse", "answer", "told"),
    [
        (Invoice.model_validate, {"total": "twelve"}, f"Invoice: total = 'twelve': {NO_INTEGER}"),
        (Invoice.model_validate, {"lines": [1, None]}, "total: Field required; lines.1 = None: "),
        (Invoice.model_validate, {"total": "HTTP 429: out of credit"}, "total = 'HTTP 429"),
        (Invoice.model_validate, {"total": 1, "password": "sesame"}, "password = '[redacted]'"),
        (Invoice.model_validate, {"total": 1, "lines": ["x"] * 99}, "; and 79 more"),
        (Invoice.model_validate_json, "Sure!", "Invalid JSON"),
        (json.loads, '{"total": 1,}', "(line 1, column 1"),
        (json.loads, "<think>retry in 5s</think>", "near '<think>retry"),
        (json.loads, " ", "it is empty"),
        (against_a_schema, {"total": "twelve"}, "$.total = 'twelve' is not of type 'integer'"),
        (against_a_schema, {}, "$: 'total' is a required property"),
    ],
)
def test_a_bad_answer_is_logic_and_says_what_to_mend(parse, answer, told):
    failure = failure_of(parse, answer)
    assert (failure.kind, failure.rule, failure.retry_after) == ("logic", "bad_output", None)
    assert told in failure.reason
    assert not any(noise in failure.reason for noise in ("https:", "[type=", "\n"))


def test_what_wraps_the_parsers_error_is_left_out():
    def parse():
        try:
            json.loads("{")
        except ValueError as error:
            raise RuntimeError("see https://x.test/help") from error

    assert failure_of(parse).reason.startswith("JSONDecodeError: not valid JSON")


@pytest.mark.parametrize(("message", "kind"), [("junk", "logic"), ("bad config file", "unknown")])
def test_a_parsers_error_in_other_words(message, kind):
    error = ValueError(message)
    error.__context__ = json.JSONDecodeError("Expecting value", "Sure!", 0)
    assert classify(error).kind == kind


def test_an_excerpt_holds_no_half_of_a_secret():
    assert "sesame" not in failure_of(json.loads, '{"password": "' + "sesame" * 9).reason


def test_settings_are_not_an_answer(tmp_path):
    assert failure_of(AppSettings.model_validate, {}).kind == "invalid_input"
    (path := tmp_path / "config.json").write_text("{")
    with path.open() as file:
        assert failure_of(json.load, file).kind == "invalid_input"


def test_settings_are_known_by_the_line_that_parsed_them(tmp_path, monkeypatch):
    monkeypatch.setenv("SERVERS", "{")
    (config_path := tmp_path / "app.json").write_text("{")
    answer = config_path

    def from_the_environment():
        return json.loads(os.environ["SERVERS"])

    def from_a_file():
        return json.loads(config_path.read_text())

    def from_an_agent():
        return json.loads(answer.read_text())

    kinds = [failure_of(load).kind for load in (from_the_environment, from_a_file, from_an_agent)]
    assert kinds == ["invalid_input", "invalid_input", "logic"]


@pytest.mark.parametrize(
    "text",
    [
        "Failed to parse /home/u/.agent.json: Unexpected end of JSON input",
        "Could not load credentials: JSONDecodeError: Expecting value: line 1 column 1 (char 0)",
        "npm ERR! JSON.parse Unexpected token } in JSON at position 20",
        "MCP server notes: Unexpected token 'S', \"Starting\"... is not valid JSON",
        'Type validation failed: Value: {"choices":[],"object":"chat.completion.chunk"}',
    ],
)
def test_a_programs_own_data_is_not_an_answer(text):
    assert classify(text).kind not in ("logic", "transient")


def test_a_broken_schema_is_not_an_answer():
    assert failure_of(jsonschema.validate, {}, {"type": "whole"}).kind != "logic"


@pytest.mark.parametrize("get", [requests.get, lambda url: httpx.get(url, verify=False)])
@pytest.mark.parametrize(
    ("reply", "kind"),
    [
        (Reply(502, "<html>Oops</html>"), "transient"),
        (Reply(403, "Go away"), "permission"),
        (Reply(200, "<!DOCTYPE html><title>Welcome</title>"), "unknown"),
        (Reply(200, '{"cut'), "transient"),
    ],
)
def test_a_servers_reply_is_not_an_answer(get, reply, kind):
    with serve(reply) as server:
        assert failure_of(get(server.url).json).kind == kind


def test_an_error_page_is_known_by_its_own_words():
    assert failure_of(json.loads, "<html><title>502 Bad Gateway</title>").kind == "transient"
