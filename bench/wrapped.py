"""What `wrap` costs a hand-written agent on OpenAI's client: time, memory and bytes of the log."""

import asyncio
import os
import resource
import statistics
import time
from contextlib import contextmanager

from openai import AsyncOpenAI, OpenAI

from . import probes, provider
from .work import require

PAGE_BYTES = 1_000
_TIMED_TURNS, _CROWDED_TURNS = 20, 3
_PAGE = {"type": "object", "properties": {"page": {"type": "integer"}}}
_TOOLS = [{"type": "function", "function": {"name": "read", "parameters": _PAGE}}]


def _read():
    return os.urandom(PAGE_BYTES // 2).hex()


class Conversation:
    """Each turn adds a new page: as a tool's result, or else as the user's next message."""

    def __init__(self, has_tool=True):
        self.messages = [{"role": "user", "content": f"Read {os.urandom(6).hex()}."}]
        self.request = {"model": "gpt-4o-mini", "messages": self.messages}
        self.request |= {"tools": _TOOLS} if has_tool else {}

    def goes_on(self, reply, read=_read):
        self.messages.append(answer := reply.choices[0].message.to_dict())
        if answer["content"] == provider.ANSWER:
            return False
        if calls := answer.get("tool_calls"):
            page = {"role": "tool", "tool_call_id": calls[0]["id"], "content": read()}
        else:
            page = {"role": "user", "content": _read()}
        self.messages.append(page)
        return True

    def hold(self, create, read=_read):
        """Gives the seconds that it took."""
        began = time.perf_counter()
        while self.goes_on(create(**self.request), read):
            pass
        return time.perf_counter() - began

    async def ahold(self, create):
        began = time.perf_counter()
        while self.goes_on(await create(**self.request)):
            pass
        return time.perf_counter() - began

    def check(self, turns):
        is_whole = len(self.messages) == 2 * turns
        require(is_whole and self.messages[-1]["content"] == provider.ANSWER, "a turn is missing")


def _client(kind, url):
    return kind(base_url=url, api_key="none")


def calls(folder, *, subject, setting, kind, size):
    """The seconds that a turn takes on the bare client, and that the subject adds to it.

    `size` conversations on each take turns in this one process, so drift favours neither.
    """
    is_async = kind == "async"
    with provider.started(_TIMED_TURNS) as url, asyncio.Runner() as runner:
        client = _client(AsyncOpenAI if is_async else OpenAI, url)

        def bare(talk):
            return (talk.ahold if is_async else talk.hold)(client.chat.completions.create)

        def timed(hold):
            talk = Conversation(has_tool=kind == "tool")
            seconds = runner.run(hold(talk)) if is_async else hold(talk)
            talk.check(_TIMED_TURNS)
            return seconds / _TIMED_TURNS

        with _DURABLE[subject](folder, setting, client, is_async) as durable:
            _, *pairs = [(timed(bare), timed(durable)) for _ in range(1 + size)]  # one warms up
    return {
        "bare": statistics.median(without for without, _ in pairs),
        "added": statistics.median(within - without for without, within in pairs),
    }


@contextmanager
def _ours(folder, setting, client, is_async):
    import fsm
    from fsm.adapters import wrap

    from .subjects.ours import store_in

    create = wrap(client).chat.completions.create

    with store_in(folder, setting) as store:
        staged = fsm.stage(store, name="talk", run_id=lambda talk: None, ignore=["talk"])

        def hold(talk):
            return talk.hold(create)

        async def ahold(talk):
            return await talk.ahold(create)

        yield staged(ahold if is_async else hold)
        require(all(fsm.load(store, run.run_id).tokens for run in store.list()), "nothing counted")


@contextmanager
def _dbos(folder, setting, client, is_async):
    from dbos import DBOS

    from .subjects.dbos import opened

    talks = []  # since DBOS would pickle a workflow's arguments

    @DBOS.step()
    def create(**request):
        return client.chat.completions.create(**request)

    @DBOS.step()
    async def acreate(**request):
        return await client.chat.completions.create(**request)

    read = DBOS.step()(_read)

    @DBOS.workflow()
    def hold():
        return talks.pop().hold(create, read)

    @DBOS.workflow()
    async def ahold():
        return await talks.pop().ahold(acreate)

    def durable(talk):
        talks.append(talk)
        return ahold() if is_async else hold()

    with opened(folder, setting):
        yield durable


_DURABLE = {"ours": _ours, "dbos": _dbos}


def agents(folder, *, subject, size):
    """The peak memory of a process in which `size` agents each have a request open at once."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(4 * size + 1024, most), most))
    with provider.started(_CROWDED_TURNS, agents=size) as url:
        carry = _in_a_worker if subject == "ours" else _in_tasks
        carry(folder, _client(AsyncOpenAI, url), size)
    return {"peak": probes.peak_bytes()}


async def _agent(client):
    await (talk := Conversation()).ahold(client.chat.completions.create)
    talk.check(_CROWDED_TURNS)


def _in_tasks(folder, client, size):
    async def together():
        await asyncio.gather(*(_agent(client) for _ in range(size)))

    asyncio.run(together())


def _in_a_worker(folder, client, size):
    import fsm
    from fsm.adapters import wrap

    from .subjects.ours import store_in

    async def talk(attempt):
        await _agent(attempt.context)

    flow = fsm.Workflow("agent", [fsm.Stage("talk", talk)])
    with store_in(folder, "default") as store:
        for _ in range(size):
            fsm.start(flow, store)
        fsm.Worker(store, flow, slots=size, context=wrap(client)).run(until_idle=True)
        require(all(run.status == "done" for run in store.list()), "an agent did not finish")


def log(folder, *, size):
    """The bytes of a conversation of `size` turns: its text, and its run's log."""
    from .subjects.ours import store_in

    talk = Conversation()
    with (
        provider.started(size) as url,
        _ours(folder, "default", _client(OpenAI, url), False) as hold,
    ):
        hold(talk)
    talk.check(size)
    with store_in(folder, "default") as store:
        [run] = store.list()
        kept = "".join(store.read(run.run_id))
    texts = [message["content"] for message in talk.messages]
    return {"text": sum(map(len, texts)), "log": len(kept.encode())}
