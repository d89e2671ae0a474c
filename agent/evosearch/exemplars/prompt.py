"""Builds the few-shot prompt from a set of exemplars and one item."""

from collections.abc import Callable, Sequence

from evosearch.errors import TaskError
from evosearch.exemplars.data import Example, Splits
from evosearch.models.base import Message, Prompt, messages_of
from evosearch.plugins.templates import Template
from evosearch.task import ExemplarTask

ExemplarSet = Sequence[int]  # positions among the candidates, in the order shown

PLACEHOLDER = "{input}"


class FewShot:
    def __init__(self, task: ExemplarTask, splits: Splits) -> None:
        self._chat = task.format == "chat"
        bundled = "few_shot_chat" if self._chat else "few_shot"
        self._template = Template("exemplars", bundled, task.prompts.few_shot)
        self._goal = task.goal.strip()
        self._splits = splits
        one, other = self.render([0], "a"), self.render([1], "a")
        if one == other or one == self.render([0], "b"):
            raise TaskError(f"{self._template.path} must show both `exemplars` and `text`")
        if messages_of(one)[-1]["role"] != "user":
            raise TaskError(f"{self._template.path} must end with a message from the user")

    def render(self, exemplars: ExemplarSet, text: str) -> Prompt:
        return self._filled([self._splits.candidates[index] for index in exemplars], text)

    def separator(self) -> str:
        """What follows an exemplar's answer. A model that goes on will write it after its own."""
        prompt = self._filled([Example("", "\0")], "\0")
        pieces = prompt.split("\0") if isinstance(prompt, str) else []
        return pieces[1].rstrip(" ") if len(pieces) == 3 else ""

    def _filled(self, exemplars: Sequence[Example], text: str) -> Prompt:
        chat: list[Message] = []

        def message(role: str, caller: Callable[[], str]) -> str:
            chat.append(Message(role, caller().removesuffix("\n")))
            return ""

        tools = {"message": message} if self._chat else {}
        whole = self._template.render(
            goal=self._goal, labels=self._splits.labels, exemplars=exemplars, text=text, **tools
        )
        return tuple(chat or [Message("user", whole)]) if self._chat else whole
