"""Starting a run: checking what was asked for, and registering the parts that carry it out."""

import pickle
import sys
import time
import uuid
from collections.abc import Callable

import pytest

from pytest_rsibench.contract.errors import InputError
from pytest_rsibench.plugin import measured, options, reported
from pytest_rsibench.plugin.bench import Bench
from pytest_rsibench.plugin.census import Census
from pytest_rsibench.plugin.collection import Collection, usage_errors
from pytest_rsibench.plugin.controller import Controller
from pytest_rsibench.plugin.dry_run import DryRun
from pytest_rsibench.plugin.experiment import Experiment, Run
from pytest_rsibench.plugin.fixtures import BENCH
from pytest_rsibench.plugin.request import parse
from pytest_rsibench.plugin.workers import Workers
from pytest_rsibench.reported.detection import Detection
from pytest_rsibench.trials.executors import Executor, LocalJobs
from pytest_rsibench.trials.probe import SystemProbe
from pytest_rsibench.trials.process.limits import Site
from pytest_rsibench.trials.store import Store


def start(config: pytest.Config) -> None:
    root = config.invocation_params.dir
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    if workerinput := getattr(config, "workerinput", None):
        run, census_file = pickle.loads(workerinput["rsibench"])
        _take_checks(config, run, _jobs(config, run.site), lambda c: c.save(census_file))
        return
    with usage_errors():
        run, jobs = _prepare(config)
    if options.read(config, "plan"):
        config.pluginmanager.register(dry_run := DryRun(config, run))
        _take_checks(config, run, jobs, dry_run.take_census)
        return
    controller = Controller(config, run)
    config.pluginmanager.register(controller)
    if config.pluginmanager.has_plugin("dsession"):
        jobs.close()
        config.pluginmanager.register(Workers(config, run, controller))
    else:
        _take_checks(config, run, jobs, controller.take_census)


def _prepare(config: pytest.Config) -> tuple[Run, LocalJobs]:
    request = parse(config)
    site = Site(config.invocation_params.dir, tuple(sys.path))
    name = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:6]}"
    store = Store(request.folder / "runs" / name)
    jobs = _jobs(config, site)
    probe = SystemProbe(request.system, request.seeds[0], request.limits)
    system = jobs.run(Detection(probe, request.protocol), store)
    experiment: Experiment
    if (request.protocol or system.protocol) == "reported":
        experiment = reported.prepare(site.root, request, system, jobs, store)
    elif request.chain_axes and not system.failure:
        raise InputError("--rsi-chain-axes is only for the reported protocol. Leave it out.")
    else:
        experiment = measured.prepare(config, request, system, jobs, store)
    return Run(request, site, experiment, store), jobs


def _jobs(config: pytest.Config, site: Site) -> LocalJobs:
    jobs = LocalJobs(site, 1)
    config.add_cleanup(jobs.close)
    return jobs


def _take_checks(
    config: pytest.Config, run: Run, jobs: Executor, deliver: Callable[[Census], None]
) -> None:
    """Make this the process that collects and runs the checks."""
    config.stash[BENCH] = bench = Bench(config, run, jobs)
    config.pluginmanager.register(bench)
    config.pluginmanager.register(Collection(config, run, deliver))
