"""Hand-written tool loops on the providers' own clients, which keep their default settings."""

import json
from functools import cache

import httpx2

from fsm.adapters import wrap

from . import shop

KEY = "secret-of-the-request"
SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}, "why": {"type": "string"}}}


def dump(value):
    return value.model_dump(mode="json", exclude_none=True, warnings=False)


class Loop:
    """Call it with a prompt. With `is_async`, that gives something to await.

    Attributes:
        entered: How often it has been called.
        shows_errors: A tool's error goes to the model, in these words.
        settings: Gives more arguments for a request, from its messages.
    """

    model = "gpt-5"
    key = "messages"

    def __init__(self, url, *, is_async=False, stream=False, **options):
        self.is_async, self.stream, self.entered = is_async, stream, 0
        self.tools, self.shows_errors, self.settings = shop.TOOLS, None, lambda messages: {}
        self.client = self.connect(url, options)

    def __call__(self, prompt):
        return (self._awaiting if self.is_async else self._blocking)(self._turns(prompt))

    def handler(self, prompt):
        async def awaiting(attempt):
            return await self(prompt)

        return awaiting if self.is_async else lambda attempt: self(prompt)

    def _turns(self, prompt):
        self.entered += 1
        messages = [self.user(prompt)] if isinstance(prompt, str) else prompt
        while True:
            request = {"model": self.model, self.key: list(messages), **self.offer()}
            said, calls, text = self.read((yield request | self.settings(messages)))
            messages += said
            if not calls:
                return text
            messages += self.results([(id, self._run(*call)) for id, *call in calls])

    def _run(self, name, arguments):
        try:
            return self.tools[name](**arguments)
        except Exception as error:
            if not self.shows_errors:
                raise
            return self.shows_errors.format(f"{error} <{name} {arguments['order']} failed>")

    def _blocking(self, turns, reply=None):
        while True:
            try:
                request = turns.send(reply)
            except StopIteration as end:
                return end.value
            reply = self.ask(request)

    async def _awaiting(self, turns, reply=None):
        while True:
            try:
                request = turns.send(reply)
            except StopIteration as end:
                return end.value
            reply = await self.aask(request)

    def ask(self, request):
        if not self.stream:
            return self.api.create(**request)
        with self.api.stream(**request) as stream:
            return getattr(stream, self.final)()

    async def aask(self, request):
        if not self.stream:
            return await self.api.create(**request)
        async with self.api.stream(**request) as stream:
            return await getattr(stream, self.final)()

    def connect(self, url, options):
        import openai

        sort = openai.AsyncOpenAI if self.is_async else openai.OpenAI
        return wrap(sort(base_url=url, api_key=KEY), **options)

    def user(self, text):
        return {"role": "user", "content": text}


class Chat(Loop):
    final = "get_final_completion"
    api = property(lambda self: self.client.chat.completions)

    def offer(self):
        functions = ({"name": name, "parameters": SCHEMA} for name in self.tools)
        return {"tools": [{"type": "function", "function": each} for each in functions]}

    def read(self, reply):
        message = reply.choices[0].message
        calls = [
            (call.id, call.function.name, json.loads(call.function.arguments))
            for call in message.tool_calls or ()
        ]
        return [dump(message)], calls, message.content

    def results(self, results):
        return [{"role": "tool", "tool_call_id": id, "content": text} for id, text in results]


class Responses(Loop):
    key, final = "input", "get_final_response"
    api = property(lambda self: self.client.responses)

    def offer(self):
        return {
            "tools": [{"type": "function", "name": n, "parameters": SCHEMA} for n in self.tools]
        }

    def read(self, reply):
        items = (item for item in reply.output if item.type == "function_call")
        calls = [(item.call_id, item.name, json.loads(item.arguments)) for item in items]
        return list(map(dump, reply.output)), calls, reply.output_text

    def results(self, results):
        return [{"type": "function_call_output", "call_id": i, "output": t} for i, t in results]


class OnServer(Responses):
    """Sends only what is new, with the id of the response before."""

    def _turns(self, prompt):
        self.entered += 1
        request = {"model": self.model, "input": prompt, **self.offer()}
        while True:
            _, calls, text = self.read(reply := (yield request))
            if not calls:
                return text
            results = self.results([(id, self._run(*call)) for id, *call in calls])
            request = request | {"input": results, "previous_response_id": reply.id}


class Background(Responses):
    def ask(self, request):
        first = reply = self.api.create(**request, background=True)
        while reply.status in ("queued", "in_progress"):
            reply = self.api.retrieve(first.id)
        return self.api.retrieve(first.id)  # once more, which must cost nothing


class Messages(Loop):
    model, final = "claude-sonnet-4-5", "get_final_message"
    api = property(lambda self: self.client.messages)

    def connect(self, url, options):
        import anthropic

        sort = anthropic.AsyncAnthropic if self.is_async else anthropic.Anthropic
        return wrap(sort(base_url=url, api_key=KEY), **options)

    def offer(self):
        tools = [{"name": name, "input_schema": SCHEMA} for name in self.tools]
        return {"tools": tools, "max_tokens": 1000}

    def read(self, reply):
        calls = [(b.id, b.name, b.input) for b in reply.content if b.type == "tool_use"]
        text = "".join(block.text for block in reply.content if block.type == "text")
        return [{"role": "assistant", "content": list(map(dump, reply.content))}], calls, text

    def results(self, results):
        parts = [{"type": "tool_result", "tool_use_id": id, "content": t} for id, t in results]
        return [{"role": "user", "content": parts}]


class Gemini(Loop):
    model, key = "gemini-2.5-flash", "contents"

    def connect(self, url, options):
        from google import genai

        clients = {"httpx_client": httpx2.Client(), "httpx_async_client": httpx2.AsyncClient()}
        wrapped = {name: wrap(client, **options) for name, client in clients.items()}
        return genai.Client(api_key=KEY, http_options={"base_url": url, **wrapped})

    def ask(self, request):
        if self.stream:
            return list(self.client.models.generate_content_stream(**request))
        return [self.client.models.generate_content(**request)]

    async def aask(self, request):
        models = self.client.aio.models
        if self.stream:
            return [chunk async for chunk in await models.generate_content_stream(**request)]
        return [await models.generate_content(**request)]

    def user(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def offer(self):
        return {"config": {"tools": [{"function_declarations": [{"name": n} for n in self.tools]}]}}

    def read(self, chunks):
        parts = [part for chunk in chunks for part in chunk.parts or ()]
        calls = [(c.name, c.name, c.args) for part in parts if (c := part.function_call)]
        text = "".join(part.text or "" for part in parts)
        return [{"role": "model", "parts": list(map(dump, parts))}], calls, text

    def results(self, results):
        parts = [{"name": name, "response": {"result": text}} for name, text in results]
        return [{"role": "user", "parts": [{"function_response": part} for part in parts]}]


LOOPS = Chat, Responses, Messages, Gemini


@cache
def price_of(model):
    """Of one of the provider's replies."""
    from genai_prices import Usage, calc_price

    from .provider import CACHED, INPUT, OUTPUT

    usage = Usage(input_tokens=INPUT, cache_read_tokens=CACHED, output_tokens=OUTPUT)
    return float(calc_price(usage, model).total_price)
