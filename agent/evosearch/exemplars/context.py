"""Checks, before any query, that the model will read the whole of the longest prompt."""

from evosearch.errors import TaskError
from evosearch.exemplars.data import Splits
from evosearch.exemplars.prompt import FewShot
from evosearch.models.base import Declined, Overflow, Prompt
from evosearch.models.completions import Completions
from evosearch.models.meter import Meter


async def require_room(prompt: FewShot, splits: Splits, shots: int, meter: Meter) -> None:
    lengths = [len(f"{text}{label}".encode()) for text, label in splits.candidates]
    ranked = sorted(range(len(lengths)), key=lengths.__getitem__)
    items = splits.search + splits.validation + splits.test
    texts = sorted((item.text for item in items), key=lambda text: len(text.encode()))
    short = prompt.render(ranked[: min(shots - 1, 1)], texts[0])
    worst, longer = (prompt.render(ranked[-count:], texts[-1]) for count in (shots, shots + 1))
    try:
        if not await meter.model.fits(worst):
            await _probe(meter, short, worst, longer)
    except Overflow as error:
        raise TaskError(
            f"with the {shots} longest candidates and the longest item, {error}. "
            "Lower `shots`, shorten the longest texts, or raise the context"
        ) from None
    except Declined:
        pass  # a filter stopped one of those rows, which is dealt with when it is scored


async def _probe(meter: Meter, short: Prompt, worst: Prompt, longer: Prompt) -> None:
    """Some servers cut a prompt in silence. A longer one then counts no more tokens."""

    async def tokens(prompt: Prompt) -> int:
        reader = Completions(meter.model, meter.settings.max_tokens or 16)
        answer = await meter.read(f"probe {meter.settings.base_url}", reader, [prompt])
        return int(answer["prompt_tokens"])

    read = await tokens(worst)
    try:
        more = await tokens(longer)
    except Overflow:
        return  # this server says so
    if more <= read and await tokens(short) < read:  # else its counts mean nothing
        raise Overflow(f"the server reads only {read} tokens of the prompt")
