"""Stands between the OpenAI Agents SDK's runner and its models."""

import copy
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from agents import ItemHelpers, Model, ModelBehaviorError, ModelProvider, ModelResponse
from pydantic import ValidationError

from fsm import StageError

from . import answers

# The methods in which the Chat Completions, LiteLLM and any-llm models get the provider's reply.
_FETCHERS = "_fetch_response", "_fetch_chat_response"


class Models:
    """The models of one agent run, and the last answer that any of them gave."""

    def __init__(self) -> None:
        self.last: tuple[list[Any], Any] = [], None  # the output, and the schema asked for

    def wrap(self, model: Any) -> Any:
        """A model's name is left for the provider, since default settings depend on it."""
        return _Model(model, self) if isinstance(model, Model) else model

    def provider(self, provider: ModelProvider) -> ModelProvider:
        return _Provider(provider, self)

    def misfit(self) -> StageError | None:
        """Why the last answer does not fit its type. The SDK's own error may hide that."""
        output, schema = self.last
        if schema is None or not output or any("call" in item.type for item in output):
            return None
        text = ItemHelpers.extract_text(output[-1]) or ""
        try:
            if adapter := getattr(schema, "_type_adapter", None):
                adapter.validate_json(text, strict=schema.is_strict_json_schema() or None)
            schema.validate_json(text)
        except (ValidationError, ModelBehaviorError) as error:
            return answers.misfit(error, text)
        return None


class _Provider(ModelProvider):
    def __init__(self, provider: ModelProvider, models: Models) -> None:
        self._provider, self._models = provider, models

    def get_model(self, model_name: str | None) -> Model:
        return _Model(self._provider.get_model(model_name), self._models)


class _Model(Model):
    def __init__(self, model: Model, models: Models) -> None:
        self._model, self._models = model, models
        for name in "get_default_model_settings", "get_retry_advice":
            setattr(self, name, getattr(model, name))
        for name in "_get_request_settings", "_cleanup_on_run_end":
            setattr(self, name, getattr(model, name))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    async def get_response(self, *args: Any, **kwargs: Any) -> ModelResponse:
        self._models.last = [], None
        with _Ending(self._model) as ending:
            response = await ending.model.get_response(*args, **kwargs)
        ending.check()
        self._models.last = response.output, _schema_in(args, kwargs)
        return response

    async def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        self._models.last = [], None
        ending = _Ending(self._model)
        stream: Any = ending.model.stream_response(*args, **kwargs)
        async with aclosing(stream):
            async for event in stream:
                if event.type == "response.completed":
                    ending.check()
                    self._models.last = event.response.output, _schema_in(args, kwargs)
                yield event


def _schema_in(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return kwargs["output_schema"] if "output_schema" in kwargs else args[4]


class _Ending:
    """Learns whether one answer is cut off, since the SDK drops a chat's `finish_reason`."""

    def __init__(self, model: Model) -> None:
        self.model, self._cut_off = model, False
        for name in _FETCHERS:
            if fetch := getattr(model, name, None):
                self.model = copy.copy(self.model)
                setattr(self.model, name, self._tapped(fetch))

    def __enter__(self) -> "_Ending":
        return self

    def __exit__(self, _sort: Any, error: BaseException | None, _traceback: Any) -> None:
        if isinstance(error, ModelBehaviorError):  # a cut-off answer that the SDK does notice
            self._cut_off |= "max_output_tokens" in error.message
            self.check()

    def check(self) -> None:
        if self._cut_off:
            raise answers.cut_off()

    def see(self, reply: Any) -> None:
        choices = getattr(reply, "choices", None) or ()
        self._cut_off |= any(getattr(c, "finish_reason", None) == "length" for c in choices)

    def _tapped(self, fetch: Any) -> Any:
        async def tapped(*args: Any, **kwargs: Any) -> Any:
            reply = await fetch(*args, **kwargs)
            if isinstance(reply, tuple):
                return reply[0], _Chunks(reply[1], self)
            self.see(reply)
            return reply

        return tapped


class _Chunks:
    def __init__(self, stream: Any, ending: _Ending) -> None:
        self._stream, self._ending = stream, ending

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def __aiter__(self) -> AsyncIterator[Any]:
        async for chunk in self._stream:
            self._ending.see(chunk)
            yield chunk
