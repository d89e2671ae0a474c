"""Keeps a control token's name in a user's text, such as `<|im_end|>`, from acting as that token.

With the tokenizer at hand, the name is spelt in ordinary tokens. A server tokenizes a whole chat
itself, so there the name is broken with a character of no width.
"""

import re
from collections.abc import Callable
from typing import Any

from evosearch.models.base import Chat, Message

_BREAK = "\N{ZERO WIDTH SPACE}"
_BAR = "[|\N{FULLWIDTH VERTICAL LINE}]"
_REST = (  # of a name, after its opening bracket
    rf"(?:{_BAR}[^\s<>]{{1,48}}|/?s|[be]os|pad|unk|(?:start|end)_of_\w+)>"
    r"|/?(?:INST|SYSTEM_PROMPT)\]"
)
_WHOLE = re.compile(rf"[<\[](?={_REST})")
_BROKEN = re.compile(rf"(?<=[<\[]){_BREAK}(?={_REST})")


class Encoder:
    """A transformers tokenizer, for which only a chat template can write a control token."""

    _MASK = "\ufdd0"  # a noncharacter, so no text holds it

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        added = tokenizer.added_tokens_decoder.items()
        self._ids = {token.content: number for number, token in added if token.special}
        names = map(re.escape, sorted(self._ids, key=len, reverse=True))
        self._names = re.compile(f"({'|'.join(names) or '(?!)'})")

    def text(self, text: str, whole: bool = True) -> list[int]:
        """A `whole` prompt gets whatever the model expects around one."""
        split = bool(self._names.search(text))
        return list(
            self._tokenizer.encode(text, add_special_tokens=whole, split_special_tokens=split)
        )

    def chat(self, chat: Chat, template: Callable[[Chat], str], prefill: str = "") -> list[int]:
        masked = tuple(Message(role, self._masked(content)) for role, content in chat)
        if self._MASK not in (text := template(masked) + self._masked(prefill)):
            return list(self._tokenizer.encode(text, add_special_tokens=False))
        tokens: list[int] = []
        for part in self._names.split(text):
            ordinary = part.replace(self._MASK, "")
            tokens += [self._ids[part]] if part in self._ids else self.text(ordinary, whole=False)
        return tokens

    def _masked(self, text: str) -> str:
        return self._names.sub(lambda name: name[0][0] + self._MASK + name[0][1:], text)


def escaped(text: str) -> str:
    return _WHOLE.sub(rf"\g<0>{_BREAK}", text)


def restored(reply: str) -> str:
    """Without the breaks that a model has copied from its prompt."""
    return _BROKEN.sub("", reply) if _BREAK in reply else reply
