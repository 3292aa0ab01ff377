"""Carrying out a run's built-in checks with no pytest, for `run()` and `verify --rerun`."""

import sys
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import closing, nullcontext

from pytest_rsibench.common.failures import RunStopped, Unmeasurable
from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.dispatch.local import Executor
from pytest_rsibench.experiment.protocol import Check, Run
from pytest_rsibench.experiment.recording import Recorder
from pytest_rsibench.experiment.run import executor
from pytest_rsibench.experiment.scheduler import Scheduler
from pytest_rsibench.experiment.selection import (
    BUILT_IN_AXES,
    Selection,
    running_order,
    subjects_of,
)
from pytest_rsibench.record.schema import Record
from pytest_rsibench.reports.phrases import visible


def select(run: Run, seeds: Collection[int]) -> tuple[Selection, dict[str, Check]]:
    """The built-in checks of these seeds, under the ids that pytest gives them."""
    checks: dict[str, Check] = {}
    topics: dict[str, str | None] = {}
    planned: Counter[str] = Counter()
    subjects, tasks = subjects_of(run), run.experiment.facts.split
    for seed in run.request.seeds:
        for subject in subjects:
            for check in subject.checks(seed, tasks):
                planned[subject.topic] += 1
                if seed in seeds:
                    its_id = subject.check_id(check, run.request.seeds[-1])
                    checks[its_id], topics[its_id] = check, subject.topic
    return Selection(BUILT_IN_AXES, dict(planned), topics), checks


def execute(
    run: Run, local: Executor, seeds: Collection[int], command_line: Sequence[str]
) -> tuple[Record, Recorder]:
    """Run the built-in checks of these seeds. Even if it is interrupted, it leaves a record."""
    selection, checks = select(run, seeds)
    with (
        closing(Recorder(run, selection, command_line)) as recorder,
        closing(
            Scheduler(run, selection, executor(run, local), list(checks.values()))
        ) as scheduler,
    ):
        progress = recorder.open()
        try:
            with nullcontext() if run.request.debug else progress.shown(sys.stderr):
                scheduler.start()
                _gather(run, checks, scheduler, recorder)
        finally:
            scheduler.stop()
            record = recorder.conclude("The run was interrupted.")
    return record, recorder


def _gather(run: Run, checks: dict[str, Check], scheduler: Scheduler, recorder: Recorder) -> None:
    order = running_order(run.request)
    for its_id, check in sorted(checks.items(), key=lambda item: order(item[1])):
        if settled_after := scheduler.early_stop.before(check.seed):
            recorder.leave_out(its_id, settled_after)
            continue
        try:
            reading = scheduler.result(check)
        except (InputError, Unmeasurable) as error:
            cause = visible(str(error)).partition("\n")[0]
            recorder.tally.fail(its_id, cause)
            recorder.first_error = recorder.first_error or visible(str(error))
            if isinstance(error, RunStopped):
                recorder.note_stop(cause, by=error.stopped_by)
                return
        else:
            recorder.measurements.append(reading.of(run.topic(check.name), its_id, *check[1:]))
            recorder.tally.finish(its_id)
