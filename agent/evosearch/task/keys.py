"""Finds API keys in text, so that none reaches a candidate, a prompt or a run's folder."""

import os
import re
from collections.abc import Iterable

from evosearch.task.models import ModelSettings, is_credential

KEY_NAME = re.compile(r"(?i)api[_-]?key$")
_ENTRY = r"""(?i)api[_-]?key["'\]]*[ \t]*[:=][ \t]*"""
# In code, a key is quoted and has a digit. Anything else is a variable or a placeholder.
_IN_CODE = re.compile(_ENTRY + r"""["']((?=[^"'\s]*\d)[\w.+/=-]{8,})["']""")
_IN_SETTINGS = re.compile(_ENTRY + r"""["']?([\w.+/=-]{8,})(?![\w(\[])""")
_PLACEHOLDER = re.compile(r"(?i)(\b|_)(your|here|xxxx+)(\b|_)|^not-needed$")
_SETTINGS = re.compile(r"(?i)\.(ya?ml|json|toml|ini|cfg|conf|properties|sh|txt)\b")


def configured(models: Iterable[ModelSettings]) -> set[str]:
    """The keys that the models' settings name."""
    values = (
        os.environ.get(name, "").strip() for model in models for name in model.secret_variables
    )
    return set(filter(is_credential, values))


def found_in(text: str, file_name: str, known: Iterable[str]) -> set[str]:
    """Those of the `known` keys that the text holds, and the values of its `api_key` entries."""
    entry = _IN_SETTINGS if _SETTINGS.search(file_name) else _IN_CODE
    return {key for key in known if key in text}.union(
        v for v in entry.findall(text) if not _PLACEHOLDER.search(v)
    )


def redacted(text: str, names: dict[str, str]) -> str:
    """With a name in place of each secret, or of the end of one that a cut has left."""
    for secret, name in names.items():
        if secret[:8] in text or secret[-8:] in text:
            for size in range(len(secret), 7, -1):
                text = text.replace(secret[:size], name).replace(secret[-size:], name)
    return text
