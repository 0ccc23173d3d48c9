"""What an attempt should do differently from the last, as text for a prompt."""

import json
from collections.abc import Sequence
from typing import Any

from .._machine.vocabulary import Tactic
from .._values import bytes_as_json
from .attempt import Attempt, current_attempt

TACTICS = {
    Tactic.EXTEND_TIMEOUT: "The last try did not get through. Do the same again.",
    Tactic.ALTERNATIVE_INVOCATION: "Calls keep failing. Use other tools or smaller calls.",
    Tactic.CONSTRAIN: "Keep strictly to what is asked, and meet every point of the feedback.",
    Tactic.RESTRUCTURE: "Start afresh and go about it another way, in the format asked for.",
    Tactic.SCRUTINIZE: "Check each claim, and strengthen what was weakest.",
    Tactic.RECONCILE: "Resolve the contradiction, and say how you did.",
    Tactic.REANCHOR: "Drop earlier assumptions, and look at the current state first.",
    Tactic.REVISE: "Keep your previous output, and change only what the feedback names.",
    Tactic.ADD_DETAIL: "Keep your previous output, and add detail where it is thin.",
    Tactic.ADJUST_CONTEXT: "Your last answer could not be used. Answer exactly as asked.",
    Tactic.FALLBACK: "The usual way has failed. Take a simpler one, in the format asked for.",
    Tactic.ENHANCE: "Later work found this wanting. Do it more thoroughly.",
    Tactic.GUIDED: "Someone has looked at the last try. Follow the feedback.",
}


def guidance(attempt: Attempt | None = None) -> str:
    """Text to add to a prompt: the approach, tactic, feedback, previous output and past effects.

    It is empty on a first attempt, unless the stage names its approaches.

    Args:
        attempt: The default is that of the handler that this is called from.
    """
    attempt = attempt or current_attempt()
    # A changed prompt would be another call, so it stays as the recorded steps had it.
    tactic, feedback = attempt._brief or (attempt.tactic, attempt.feedback)
    approach = attempt.approach
    earlier = [
        f"{e.call} gave {as_text(e.result):.200}" for e in attempt.effects if not e._by_this_work
    ]
    previous = attempt.output if attempt.revision and attempt.previous is None else attempt.previous
    shown = as_text(previous).replace("</previous_output>", "<\\/previous_output>")
    described = f"{approach}. {attempt._description}" if attempt._description else approach
    parts = (
        f"Approach: {described}" if tactic or described != "A" else "",
        f"Tactic: {tactic}. {TACTICS[tactic]}" if tactic else "",
        f"Feedback on the last try: {feedback}" if feedback else "",
        "" if previous is None else f"<previous_output>\n{shown}\n</previous_output>",
        _listed("This has been undone since. Do it again if it is still wanted:", attempt._undone),
        _listed("This has already been done, and must not be done again:", earlier),
    )
    return "\n\n".join(filter(None, parts))


def _listed(heading: str, lines: Sequence[str]) -> str:
    return "\n- ".join([heading, *lines]) if lines else ""


def as_text(data: Any) -> str:
    if isinstance(data, str):
        return data
    return json.dumps(data, ensure_ascii=False, default=bytes_as_json)
