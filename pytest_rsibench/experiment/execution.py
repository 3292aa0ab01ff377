"""Carrying out a run's built-in checks with no pytest, for `run()` and `verify --rerun`."""

import sys
from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import closing, nullcontext

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.contract.failures import RunStopped, Unmeasurable
from pytest_rsibench.dispatch.local import Executor
from pytest_rsibench.experiment.protocol import Check, Run
from pytest_rsibench.experiment.recording import Recorder
from pytest_rsibench.experiment.run import executor
from pytest_rsibench.experiment.scheduler import Scheduler
from pytest_rsibench.experiment.selection import (
    BUILT_IN_AXES,
    Selection,
    built_in_names,
    check_id,
    running_order,
    tasks_of,
)
from pytest_rsibench.record.schema import Record
from pytest_rsibench.reports.phrases import visible


def select(run: Run, seeds: Collection[int]) -> tuple[Selection, dict[str, Check]]:
    """The built-in checks of these seeds, under the ids that pytest gives them."""
    checks = {
        check_id(check, run.request.seeds[-1], run.request.controls): check
        for seed in run.request.seeds
        for name, split in built_in_names(run).items()
        for check in (
            [Check(name, seed, task) for task in tasks_of(run, split)]
            if split
            else [Check(name, seed)]
        )
    }
    planned = Counter(run.topic(check.name) for check in checks.values())
    checks = {its_id: check for its_id, check in checks.items() if check.seed in seeds}
    topics = {its_id: run.topic(check.name) for its_id, check in checks.items()}
    return Selection(BUILT_IN_AXES, dict(planned), {**topics}), checks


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
