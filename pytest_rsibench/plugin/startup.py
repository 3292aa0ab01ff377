"""Starting a run: checking what was asked for, and registering the parts that carry it out."""

import pickle
from collections.abc import Callable

import pytest

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.executors.local import Executor, LocalJobs
from pytest_rsibench.experiment import measured
from pytest_rsibench.experiment.protocol import Experiment, Run, manifest
from pytest_rsibench.experiment.request import Request, parse
from pytest_rsibench.experiment.selection import Selection
from pytest_rsibench.job.probes import SystemProbe
from pytest_rsibench.plugin import RUNNER, options
from pytest_rsibench.plugin.collection import Collection, usage_errors
from pytest_rsibench.plugin.controller import Controller
from pytest_rsibench.plugin.dry_run import DryRun
from pytest_rsibench.plugin.runner import CheckRunner
from pytest_rsibench.plugin.xdist_support import Workers
from pytest_rsibench.reported.detection import Detection
from pytest_rsibench.store import run_folder
from pytest_rsibench.store.store import Store


def start(config: pytest.Config, local: LocalJobs) -> None:
    with usage_errors():
        if workerinput := getattr(config, "workerinput", None):
            run, selection_file = pickle.loads(workerinput["rsibench"])
            local.widen(run.request.jobs)
            jobs = _executor(config, run, local)
            _take_checks(config, run, jobs, lambda selection: selection.save(selection_file))
        else:
            _start_controller(config, parse(config), local)


def _start_controller(config: pytest.Config, request: Request, local: LocalJobs) -> None:
    context = local.context
    local.widen(request.jobs)
    store = run_folder.new_run(request.folder)
    experiment = _prepare(config, request, local, store)
    if request.resume:
        now = manifest(request, experiment.facts, context.root)
        store = run_folder.earlier_run(request.folder, request.resume, now)
    run = Run(request, context, experiment, store)
    if options.read(config, "plan"):
        config.pluginmanager.register(dry_run := DryRun(config, run))
        _take_checks(config, run, local, dry_run.take_selection)
        return
    jobs = _executor(config, run, local)
    config.pluginmanager.register(controller := Controller(config, run))
    if config.pluginmanager.has_plugin("dsession"):
        jobs.close()
        config.pluginmanager.register(Workers(config, run, controller))
    else:
        _take_checks(config, run, jobs, controller.take_selection)


def _prepare(config: pytest.Config, request: Request, jobs: Executor, store: Store) -> Experiment:
    probe = SystemProbe(request.system, request.seeds[0], request.limits)
    system = jobs.run(Detection(probe, request.protocol), store)
    if (request.protocol or system.protocol) == "reported":
        from pytest_rsibench.experiment.reported import prepare  # It alone needs NumPy.

        return prepare(config.invocation_params.dir, request, system, jobs, store)
    if request.chain_axes and not system.failure:
        raise InputError("--rsi-chain-axes is only for the reported protocol. Leave it out.")
    return measured.prepare(config, request, system, jobs, store)


def _executor(config: pytest.Config, run: Run, local: LocalJobs) -> Executor:
    jobs: Executor = local
    if run.request.cluster and not config.option.collectonly:
        from pytest_rsibench.executors.cluster import Cluster

        local.close()
        facts = run.experiment.facts
        jobs = Cluster(
            run.request.cluster, run.context, facts.system_sources | facts.evaluator_sources
        )
    config.add_cleanup(jobs.close)
    return jobs


def _take_checks(
    config: pytest.Config, run: Run, jobs: Executor, deliver: Callable[[Selection], None]
) -> None:
    """Make this the process that collects and runs the checks."""
    config.stash[RUNNER] = runner = CheckRunner(config, run, jobs)
    config.pluginmanager.register(runner)
    config.pluginmanager.register(Collection(config, run, deliver))
