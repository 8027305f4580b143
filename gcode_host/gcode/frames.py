"""How far the job, and each macro that it is inside, has been read."""

from msgspec import Struct


class Frame(Struct):
    """The job's own frame holds no text."""

    origin: str = ""  # a template's, as in `Script.origin`
    text: str = ""
    next_line: int = 1  # the first that is not over. A macro's call is over once the macro's frame is there
