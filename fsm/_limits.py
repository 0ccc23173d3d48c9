"""The stated limits. Past one, the input is refused."""

MAX_STAGES = 10_000  # in a workflow, with its children; tasks in a team; items of an `each`
MAX_NAME = 200  # characters of a run id or of any name
MAX_VALUE = 16 * 1024 * 1024  # bytes of an output, or of a run's inputs
MAX_DEPTH = 100  # nesting of JSON data
MAX_REASON = 4_000  # characters kept of an error or a verdict's reason
MAX_INSTRUCTIONS = 16_000  # characters; a command gets them whole, in a variable
MAX_STEPS = 10_000  # steps and effects that one piece of work may record
MAX_MESSAGE = 1024 * 1024  # bytes of a message, or of one piece that is emitted
MAX_UNREAD = 1_000  # messages of one run
LATE_EFFECT = 60.0  # seconds that an effect has to end once its handler is given up
LATE_STEP = 2.0  # and a step, before the retry goes on beside it
MAX_NESTING = 10  # workflows within each other, counting the outermost
