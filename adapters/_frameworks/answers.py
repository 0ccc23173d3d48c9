"""A model's answer that cannot be used, as a failure whose reason is feedback for the model."""

from fsm import Kind, StageError, classify

_QUOTED = 1_500  # characters of the answer; a reason has room for 4,000


def misfit(error: BaseException | str, answer: str) -> StageError:
    """`error` is the parser's or validator's, or a validator's own words."""
    flaw = error if isinstance(error, str) else classify(error).reason
    quoted = answer if len(answer) <= _QUOTED else f"{answer[:_QUOTED]}..."
    reason = f"the answer does not fit the output type: {flaw}\nThe answer was: {quoted}"
    return StageError(Kind.LOGIC, reason)


def bad_arguments(error: BaseException) -> StageError:
    reason = f"a tool was called with arguments that do not fit: {classify(error).reason}"
    return StageError(Kind.LOGIC, reason)
