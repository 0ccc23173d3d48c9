"""Workflows with items, branches and children, for the views to show."""

import fsm


def flow(*stages, name="w", **policy):
    return fsm.Workflow(name, stages, fsm.Policy(**policy))


def batch(size, *, hopeless=(), flaky=()):
    def read(attempt):
        if attempt.item in hopeless and "mended" not in attempt.feedback:
            raise fsm.StageError("invalid_input", "it is a scan")
        if attempt.item in flaky and attempt.number == 1:
            raise fsm.StageError("logic", "smudged")
        return "text"

    return flow(fsm.Stage("read", read, each=lambda a: range(size)))


@fsm.step
def compile_it(story):
    fsm.current_attempt().spend(0.25, 100)
    return f"code for {story}"


def build(attempt):
    code = compile_it(attempt.item)
    if attempt.item == "login" and attempt.number == 1:
        raise fsm.StageError("logic", "it does not compile")
    return code


def is_risky(attempt):
    return attempt.item != "search"


def review(attempt):
    if attempt.item == "billing" and attempt.number == 1:
        raise fsm.StageError("permission", "no reviewer")
    return "fine"


def stories(attempt):
    return ["search", "login", "billing"]


def release():
    """Rests at stories/2/review. Item 1 needs a retry, and item 0 takes no review."""
    story = flow(
        fsm.Stage("build", build), fsm.Stage("review", review, when=is_risky), name="story"
    )
    return flow(fsm.Stage("stories", story, each=stories), fsm.Stage("ship", lambda a: "shipped"))
