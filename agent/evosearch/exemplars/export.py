"""Writes the winning prompt as files that can be used without evo."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from evosearch.exemplars.data import Example, Splits
from evosearch.exemplars.prompt import PLACEHOLDER, ExemplarSet, FewShot
from evosearch.models.base import Prompt, messages_of

_SLOT = "40719265830471926583"  # an exemplar may hold the placeholder, and no filter escapes this


def exported(
    exemplars: ExemplarSet,
    few_shot: FewShot,
    splits: Splits,
    text_of: Callable[[Prompt], str],
    tested: Iterable[Example],
    extras: dict[str, Any],
) -> dict[str, str]:
    prompt = few_shot.render(exemplars, _SLOT)
    prefix, _, suffix = (text := text_of(prompt)).rpartition(_SLOT)
    parts = {
        "prefix": prefix,
        "suffix": suffix,
        "messages": messages_of(prompt),
        "labels": splits.labels,
        "exemplars": [splits.candidates[index]._asdict() for index in exemplars],
    }
    files = {
        "best.txt": text,
        "best.json": json.dumps(parts | extras, indent=2, ensure_ascii=False) + "\n",
        "best.test.jsonl": "".join(json.dumps(item._asdict()) + "\n" for item in tested),
    }
    return {name: content.replace(_SLOT, PLACEHOLDER) for name, content in files.items()}
