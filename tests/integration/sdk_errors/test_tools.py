"""The real exceptions of a database and a browser."""

import shutil

import psycopg
import pytest
from playwright.sync_api import Error, sync_playwright

from fsm import classify
from support.http import DROP, Reply, serve
from support.postgres import PostgresServer


@pytest.fixture(scope="module")
def database():
    with PostgresServer() as server, psycopg.connect(server.url(), autocommit=True) as connection:
        yield connection


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("40001", "transient"),
        ("55P03", "transient"),
        ("23505", "invalid_input"),
        ("42501", "permission"),
        ("42P01", "unrecoverable"),
        ("53100", "resource"),
    ],
)
@pytest.mark.parametrize("message", ["nein", "rate limit: permission denied"])
def test_the_sqlstate_decides_whatever_the_message(database, code, message, kind):
    with pytest.raises(psycopg.Error) as raised:
        database.execute(f"DO $$ BEGIN RAISE '{message}' USING ERRCODE = '{code}'; END $$")
    assert classify(raised.value).kind == kind


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "these tests need chromium on the PATH"
    only_loopback = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=only_loopback)


@pytest.mark.parametrize(
    ("reply", "script", "kind"),
    [
        (DROP, "1", "transient"),
        (Reply(body="hi"), "new Promise(() => location.reload())", "transient"),
        (Reply(body="hi"), "nothing.here", "unknown"),
    ],
)
def test_pages(browser, reply, script, kind):
    with serve(reply) as server, browser.new_page() as page, pytest.raises(Error) as raised:
        page.goto(server.url)
        page.evaluate(script)
    assert classify(raised.value).kind == kind
