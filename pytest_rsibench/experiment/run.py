"""Opening a run: the steps before its first check, which the plugin and `run()` share."""

import sys
from dataclasses import replace

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.dispatch.inline import InlineJobs
from pytest_rsibench.dispatch.local import Executor, LocalJobs
from pytest_rsibench.experiment import measured
from pytest_rsibench.experiment.estimate import describe_estimate
from pytest_rsibench.experiment.protocol import Run
from pytest_rsibench.experiment.request import Request
from pytest_rsibench.experiment.resuming import check_logs
from pytest_rsibench.experiment.selection import Selection
from pytest_rsibench.job.outside_learning import USUAL_SOLVES
from pytest_rsibench.job.probes import ErrorProbe, SystemFacts, SystemProbe
from pytest_rsibench.reports.terminal import table
from pytest_rsibench.self_reported.detection import Detection
from pytest_rsibench.store import run_folder
from pytest_rsibench.store.store import Store


def open_run(request: Request, jobs: Executor, offered: measured.Offered) -> Run:
    """Look at the system and the suite, and choose the run's folder. Nothing is written yet."""
    store = run_folder.new_run(request.folder)
    if request.retry_on:
        names = (*request.limits.retry_on, *jobs.run(ErrorProbe(request.retry_on), store))
        request = replace(request, limits=replace(request.limits, retry_on=names))
    system = probe(request, jobs, store)
    if _protocol(request, system) == "reported":
        from pytest_rsibench.experiment import reported  # Only this protocol needs NumPy to start.

        run = Run(request, reported.prepare(request, system, jobs, store), store)
    elif request.chain_axes and not system.failure:
        raise InputError("--rsi-chain-axes is only for the reported protocol. Leave it out.")
    else:
        run = Run(request, measured.prepare(request, system, jobs, store, offered), store)
    if request.resume:
        earlier = run_folder.earlier_run(request.folder, request.resume, run.manifest())
        run = replace(run, store=earlier)
        check_logs(run)
    return run


def _protocol(request: Request, system: SystemFacts) -> str | None:
    if system.outage and request.resume and not request.protocol:
        # The factory made no system to look at, but the earlier run knows.
        _, manifest = run_folder.find_run(request.folder, request.resume, request.system.text)
        return str(manifest.option("protocol"))
    return request.protocol or system.protocol


def probe(request: Request, jobs: Executor, store: Store) -> SystemFacts:
    seed, factory = request.seeds[0], request.system
    if request.history:
        factory = replace(factory, version=request.history.history.at(seed)[-1])
    work = Detection(SystemProbe(factory, seed, request.limits), request.protocol)
    return jobs.run(work, store)


def local_jobs(request: Request, worker: int = 0) -> Executor:
    """`worker` is the xdist worker's number. Each has its own jobs, with numbers of their own."""
    if not request.debug:
        return LocalJobs(request.context, request.jobs, first_number=worker * request.jobs)
    sys.path += [path for path in request.context.import_path if path not in sys.path]
    return InlineJobs(request.context)


def executor(run: Run, local: Executor) -> Executor:
    """Where the trials and exams are to run. The first look is always taken on this machine."""
    if not run.request.cluster:
        return local
    from pytest_rsibench.dispatch.cluster.controller import Cluster

    local.close()
    facts = run.experiment.facts
    sources = facts.system_sources | facts.evaluator_sources
    return Cluster(run.request.cluster, run.request.context, sources)


def describe_plan(run: Run, selection: Selection) -> list[str]:
    """What `--rsi-plan` prints."""
    facts, seeds = run.experiment.facts, len(run.request.seeds)
    names = [subject.name for subject in selection.subjects(run)]
    if facts.failure:
        raise InputError(facts.failure)
    work = run.experiment.forecast(names) if names else {}
    rows = {arm: [n * seeds for n in (*load, load.scorer_calls)] for arm, load in work.items()}
    rows["total"] = [sum(row[column] for row in rows.values()) for column in range(6)]
    cells = [[arm, *(f"{figure:,}" for figure in row)] for arm, row in rows.items()]
    header = ["arm", "trials", "modify", "units", "exams", "solve", "scorer"]
    notes = (
        d.plan_note for name, d in measured.DEFINITIONS.items() if name in names and facts.suite
    )
    audit = f"An audit of the untrained system adds about {USUAL_SOLVES} solves and scores."
    return [
        f"The most that the built-in checks would run, over {seeds} seeds:\n",
        *table([header, *cells], "<>>>>>>"),
        f"\n{describe_estimate(run, work.values())}",
        "\nNothing was run. Arms and states that turn out equal share their work.",
        *([audit] if facts.protocol == "measured" and not run.request.history else []),
        *filter(None, notes),
    ]
