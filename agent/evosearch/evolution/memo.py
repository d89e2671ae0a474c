"""A run's memo: JSON values by name, which outlive a crash because the journal keeps them."""

import json
import logging
from collections import UserDict
from collections.abc import Callable
from typing import Any

log = logging.getLogger(__name__)

TUNING_EVALUATIONS = "tuning evaluations"  # the result reports this count of those beyond queries
_WARNING = "warning: "


def as_stored(value: Any) -> Any:
    """The value as a resumed run would read it from the journal."""
    return json.loads(json.dumps(value, allow_nan=False))


class Memo(UserDict[str, Any]):
    """For whatever must not be computed, or paid for, twice. Only assignments are kept."""

    def __init__(self, write: Callable[[str, Any], None]) -> None:
        super().__init__()
        self._write = write

    def __setitem__(self, key: str, value: Any) -> None:
        self._write(key, stored := as_stored(value))
        self.data[key] = stored

    def warn(self, key: str, text: str) -> None:
        """Say it once now, and again in the result."""
        if not self.has_warned(key):
            log.warning("%s", text)
            self[_WARNING + key] = text

    def has_warned(self, key: str) -> bool:
        return _WARNING + key in self

    @property
    def warnings(self) -> list[str]:
        return [text for key, text in self.data.items() if key.startswith(_WARNING)]
