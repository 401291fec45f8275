"""Enabling the scorers that the data supports."""

from dataclasses import replace

from torch_geometric_cagcn.arguments import argument
from torch_geometric_cagcn.config.presets import OF_OWN_ITEMS
from torch_geometric_cagcn.config.settings import Settings
from torch_geometric_cagcn.data.job_splits import Splits
from torch_geometric_cagcn.data.log import Log
from torch_geometric_cagcn.errors import InputError

_DISLIKE_SHARE, _STRENGTH, _OWN_SHARE = 0.6, 0.5, 0.5
CONTENT_SHARE = 0.1


def lists_own_items(settings: Settings, log: Log) -> bool:
    """Whether a list may hold an item of the user's own history."""
    return settings.repeats or bool(log.meaning.targets)


def enable_supported_scorers(
    settings: Settings, splits: Splits, has_content: bool
) -> Settings:
    """Takes out of the search what would have no effect, and starts the rest."""
    log = splits.final
    if not lists_own_items(settings, log):
        for name in OF_OWN_ITEMS:
            settings = settings.freeze(name, getattr(Settings, name))
    elif "repeat_share" in settings.tune and not settings.repeat_share:
        settings = replace(settings, repeat_share=_OWN_SHARE)

    # Recall cannot choose this share, since it does not see a disliked item in a list.
    share = 0.0 if log.disliked is None else _DISLIKE_SHARE
    settings = settings.freeze("dislike_share", share)
    if not _has_strengths(log):
        settings = settings.freeze("strength", None)
    elif "strength" in settings.tune:
        settings = replace(settings, strength=_STRENGTH)

    if splits.val.past.time is None:
        settings = settings.freeze("order_share", 0.0)
        if settings.order_share:
            raise InputError(
                f"{argument('order_share')} needs times, and a split that keeps them"
            )
    if has_content and settings.content_share is None:
        tune = (*settings.tune, "content_share")
        return replace(settings, content_share=CONTENT_SHARE, tune=tune)
    if settings.content_share and not has_content:
        raise InputError(f"{argument('content_share')} needs {argument('items')}")
    return settings


def _has_strengths(log: Log) -> bool:
    columns = log.feedback.columns if log.feedback else {}
    values = [columns[name] for name in columns.keys() & {"rating", "quantity"}]
    return (
        any((each != each[0]).any() for each in values) or len(log.meaning.events) > 1
    )
