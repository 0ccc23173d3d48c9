"""A tool's result under the OpenAI Agents SDK, which sends the model its `str`."""

from typing import Any

from fsm.ports.handle import to_data

from .results import Codec, Results


class _Shown:
    """A result's data, which prints as the result did."""

    text: str

    def __str__(self) -> str:
        return self.text


class _ShownDict(_Shown, dict[str, Any]):
    pass


class _ShownList(_Shown, list[Any]):
    pass


def _keep(result: Any) -> Any:
    if type(result) is str:
        return {"data": result}
    return {"data": to_data(result, "the result", whole=False), "text": str(result)}


def _restore(kept: Any) -> Any:
    data = kept["data"]
    if (text := kept.get("text", data)) == str(data):
        return data
    if not isinstance(data, dict | list):
        return text
    shown = _ShownDict(data) if isinstance(data, dict) else _ShownList(data)
    shown.text = text
    return shown


RESULT = Codec(_keep, _restore)
RESULTS = Results(RESULT, str)
