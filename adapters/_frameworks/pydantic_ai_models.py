"""A Pydantic AI model whose requests are steps."""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, suppress
from typing import Any

from attrs import evolve
from pydantic_ai import FallbackExceptionGroup, ModelAPIError
from pydantic_ai.messages import ModelMessagesTypeAdapter, ModelResponse
from pydantic_ai.models import CompletedStreamedResponse, Model
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from fsm.ports.handle import Reply, calling, give, procedure

from .._model_calls import Steps, service_of, since_answer
from .recording import Calls

_GIVEN_UP = "incomplete", "interrupted"  # the states of a stream whose reader has stopped
_SAID = "part_kind", "tool_name", "content"


class RecordedModel(WrapperModel):
    """`prepare` gives the messages to send, from the run's messages and the request's parameters.

    With `has_fallback`, the run has another model to try, so this one is not waited for.
    """

    def __init__(
        self, model: Model, calls: Calls, prepare: Callable[[Any, Any], Any], has_fallback: bool
    ) -> None:
        super().__init__(model)
        self._calls, self._prepare, self._has_fallback = calls, prepare, has_fallback

    async def request(
        self, messages: Any, model_settings: Any, model_request_parameters: Any
    ) -> Any:
        sent = self._prepare(messages, model_request_parameters)
        settings = self._without_retries(model_settings)

        async def send() -> ModelResponse:
            try:
                return await self.wrapped.request(sent, settings, model_request_parameters)
            except FallbackExceptionGroup as error:
                self._charge(error.attempts)
                raise

        return await self._request(send, sent, model_request_parameters)

    @asynccontextmanager
    async def request_stream(
        self,
        messages: Any,
        model_settings: Any,
        model_request_parameters: Any,
        run_context: Any = None,
    ) -> AsyncIterator[Any]:
        parameters, stack = model_request_parameters, AsyncExitStack()
        sent, settings = self._prepare(messages, parameters), self._without_retries(model_settings)
        errors: list[Exception] = []

        @procedure
        def send() -> Steps:
            """Its one piece is the open stream, which the run has read when this goes on."""
            opening = self.wrapped.request_stream(sent, settings, parameters, run_context)
            stream = yield from calling(lambda: stack.enter_async_context(opening))
            yield from give(stream, lambda: self._so_far(stream.get(), sent))
            yield from calling(stack.aclose)
            if errors:
                raise errors[0]
            return stream.get()

        request, live = self._request(send, sent, parameters, is_streamed=True), None
        async with stack, aclosing(request.apieces()) as pieces:
            async for live in pieces:
                try:
                    yield live
                except Exception as error:
                    errors.append(error)
        if live is None:
            yield CompletedStreamedResponse(
                request.result, model_request_parameters=parameters, replay_events=True
            )

    def _without_retries(self, settings: Any) -> Any:
        if any("max_retries" in model.unsupported_settings for model in _members(self)):
            return settings
        return {"max_retries": 0, **(settings or {})}

    def _request(
        self, send: Callable[[], Any], messages: Any, parameters: Any, is_streamed: bool = False
    ) -> Any:
        def read(answer: ModelResponse) -> Reply:
            if is_streamed and answer.state in _GIVEN_UP:
                return self._so_far(answer, messages)
            reply = self._read(answer, is_streamed)
            if self._has_fallback and (flaw := reply.flaw()):
                self._calls.recorder.charge(reply)
                raise ModelAPIError(self.model_name, flaw.reason) from flaw
            return reply

        uses = service_of(self.base_url, self.model_name, self.system)
        asked = _asked(self.model_name, messages, parameters)
        terms = {"uses": uses, "asked": asked, "resend": not self._has_fallback}
        return self._calls.request(send, read, _keep, _restore, **terms)

    def _so_far(self, answer: ModelResponse, sent: Any) -> Reply:
        asked = [getattr(part, "content", "") for message in sent for part in message.parts]
        return evolve(self._read(answer), ending="").estimated(asked, answer.text)

    def _read(self, answer: ModelResponse, is_streamed: bool = False) -> Reply:
        self._charge(failed := answer.failed_attempts or ())
        cost = answer.usage.cost
        with suppress(LookupError, ValueError):
            cost = cost or answer.cost().total_price
        return self._reply(answer, len(failed), cost, _ending(answer, is_streamed))

    def _charge(self, failed: Sequence[Any]) -> None:
        """For the answers that a `FallbackModel` has rejected."""
        for number, attempt in enumerate(failed):
            if attempt.usage:
                self._calls.recorder.charge(self._reply(attempt, number, attempt.usage.cost))

    def _reply(self, answer: Any, number: int, cost: Any, ending: str | None = "") -> Reply:
        """`number` is its model's place among those that were tried."""
        asked = _members(self)[: number + 1][-1].model_name
        name, cost = answer.model_name or asked, float(cost) if cost else None
        usage = {count: getattr(answer.usage, count) for count in ("input_tokens", "output_tokens")}
        return Reply(name, answer.provider_name, usage, ending, cost=cost, asked=asked)


def _keep(answer: ModelResponse) -> str | None:
    is_whole = answer.state not in _GIVEN_UP
    return ModelMessagesTypeAdapter.dump_json([answer]).decode() if is_whole else None


def _restore(text: str) -> Any:
    return ModelMessagesTypeAdapter.validate_json(text)[0]


def _asked(model: str, messages: list[Any], parameters: Any) -> dict[str, Any]:
    """A message's other fields, such as its time, would only hide what it says."""
    new = since_answer(messages, lambda message: message.kind == "response")
    parts = [part for message in new for part in message.parts if part.part_kind != "tool-return"]
    said = [{name: getattr(part, name) for name in _SAID if hasattr(part, name)} for part in parts]
    asked = {"model": model, "messages": [{"kind": "request", "parts": said}] if said else []}
    if len(new) == len(messages):
        asked["instructions"] = "\n\n".join(p.content for p in parameters.instruction_parts or ())
        asked["tools"] = [tool.name for tool in parameters.function_tools]
    return asked


def _members(model: Model) -> list[Model]:
    """The models that may answer, in the order in which they are tried."""
    if isinstance(model, FallbackModel):
        return [member for each in model.models for member in _members(each)]
    return _members(model.wrapped) if isinstance(model, WrapperModel) else [model]


def _ending(answer: ModelResponse, is_streamed: bool) -> str | None:
    said = (answer.provider_details or {}).get("finish_reason")
    if answer.state == "suspended":
        return "in_progress"
    if said == "model_context_window_exceeded":  # which Pydantic AI calls "length"
        return str(said)
    # Pydantic AI says "stop" for a chat stream that just closes, but its usage never came.
    has_ended = said or (answer.finish_reason and answer.usage.total_tokens)
    is_broken = is_streamed and answer.provider_url and not has_ended
    return "error" if is_broken else answer.finish_reason
