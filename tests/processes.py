"""Running the command in other processes, which share the cost of its imports."""

import itertools
import multiprocessing
import os
import signal

from torch_geometric_cagcn.analysis.auditing import report
from torch_geometric_cagcn.apps.cli import main
from torch_geometric_cagcn.training import Trainer

# Plain forks of the test process would inherit autograd's threads, which torch refuses.
_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        "torch_geometric_cagcn.apps.recommender.fit.pipeline",
        "torch._dynamo",
        report.__name__,
    ]
)


def start(args, *, env=None, prepare=None):
    """`prepare` is called first, in the new process."""
    args = [str(arg) for arg in args]
    process = _context.Process(target=_run, args=(args, env, prepare), daemon=True)
    process.start()
    return process


def status_of(process):
    process.join(300)
    return process.exitcode


def send_at_step(stop, number):
    """Makes this process get the signal `stop` at that step of training."""
    calls, step = itertools.count(1), Trainer.step

    def signalled(*args):
        if next(calls) == number:
            signal.raise_signal(stop)
        return step(*args)

    # The background jobs of a shell ignore Ctrl-C, and so do their children.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    Trainer.step = signalled


def skip_drawing(set_attribute):
    """Reports get blank charts."""
    set_attribute(report, "_data_address", lambda figure, worded: "")


def _run(args, env, prepare):
    skip_drawing(setattr)
    os.environ.update(env or {})
    if prepare:
        prepare()
    main(args)
