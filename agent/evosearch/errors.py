"""The two ways that a command fails. Both carry a message meant for the user."""


class TaskError(Exception):
    """The task, its files or the command line are wrong. The command exits 2."""


class RunError(Exception):
    """The run could not finish. What it paid for is in the journal, and the command exits 1."""
