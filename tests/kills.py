"""What a kill would leave of a folder, without killing anything."""

import os
import shutil
from contextlib import contextmanager

import pytest

STEPS = ("mkdir", "rmdir", "rename", "replace", "unlink")


@contextmanager
def after_each_step(action):
    """Calls `action` whenever the file system has been changed."""
    is_acting = False

    def watched(step):
        def run(*args, **options):
            nonlocal is_acting
            step(*args, **options)
            if not is_acting:
                is_acting = True
                try:
                    action()
                finally:
                    is_acting = False

        return run

    with pytest.MonkeyPatch.context() as patch:
        for name in STEPS:
            patch.setattr(os, name, watched(getattr(os, name)))
        yield


def states_during(job, folder):
    """A copy of the folder, taken after a step, is what a kill there would leave."""
    states = []

    def copy():
        if folder.exists():
            target = folder.with_name(f"{folder.name}-{len(states)}")
            states.append(shutil.copytree(folder, target, symlinks=True))

    with after_each_step(copy):
        job()
    return states
