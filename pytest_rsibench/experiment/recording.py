"""The part of a record that is known before anything runs."""

import os

import pytest

from pytest_rsibench.experiment.protocol import Run
from pytest_rsibench.experiment.selection import Selection
from pytest_rsibench.plan.source_hashes import combined_hash
from pytest_rsibench.record import files, provenance
from pytest_rsibench.record.baseline import as_baseline
from pytest_rsibench.record.schema import FORMAT, SCORING, Record


def initial_record(config: pytest.Config, run: Run, selection: Selection) -> Record:
    """Raises InputError for an unknown axis, or a baseline that does not fit."""
    request, facts = run.request, run.experiment.facts
    origin = provenance.observe(
        run.context.root, ["pytest", *map(str, config.invocation_params.args)]
    )
    origin.task_split = {split: list(tasks) for split, tasks in facts.split.items()}
    origin.system_hash = combined_hash(facts.system_sources)
    origin.evaluator_hash = combined_hash(facts.evaluator_sources)
    record = Record(
        format=FORMAT,
        scoring=SCORING,
        protocol=facts.protocol,
        system=request.system,
        suite=facts.suite,
        seeds=list(request.seeds),
        settings=selection.settings(request, facts.sizes),
        provenance=origin,
        measurements=[],
    )
    if (path := request.baseline) is not None:
        name = os.path.relpath(path, run.context.root)
        record.settings.baseline = as_baseline(files.load(path), name, record, request.max_drop)
    return record
