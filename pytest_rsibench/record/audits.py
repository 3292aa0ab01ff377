"""Signs that an improvement is not what it seems. They warn; they never change a score."""

from collections.abc import Callable, Iterator
from statistics import fmean

from pytest_rsibench.axes import NAMES
from pytest_rsibench.axes.credit import SEEN
from pytest_rsibench.axes.pooling import grouped, most_counted
from pytest_rsibench.job.outside_learning import LEARNS_OUTSIDE
from pytest_rsibench.record.gain_audits import gain_audits
from pytest_rsibench.record.schema import Audit, Record
from pytest_rsibench.self_reported import DECLARED
from pytest_rsibench.stats.paired import TIE

_PRACTICE_GAP = 0.3
_MANY_CRASHES = 10
_CPU_RATIO = 3
_CPU_NOISE = 0.002
"""Seconds. The first calls in a fresh process vary by about this much."""

_NOTICES = {
    "reply-truncated": "The token limit cut off {:,} of the model's replies, which were used as "
    "they were. Raise the limit in the adapter's options, or lower the reasoning effort.",
    "model-failures": "Most calls to the model failed in {:,} of the cycles, counted over all "
    "arms, so the optimizer had little to work with. Try the model alone, and mend its errors.",
    "no-edit": "No reply of the model's held an edit that applied and gave something new in {:,} "
    "of the cycles, counted over all arms. Check that it replies in the format that is asked for.",
    "batch-failed": "{:,} calls of solve_batch() failed, and their problems were solved again one "
    "at a time. The first failure: {example}",
    "problems-withheld": "Over all trials, {:,} training problem(s) were left out of practice, "
    "since the system kept failing on them while it answered others. The first error: {example}",
    "workdir-path": "The part {example} holds the full path of the system's workdir, as text. "
    "Every exam has another workdir, so that path leads nowhere. Keep a relative path, or a Path "
    "in the state itself.",
    "unguarded": "bubblewrap is missing here, or may not make namespaces. So nothing kept the "
    "commands from reading the suite's files and the run's folder, or from writing the project. "
    "Install it, as with `apt install bubblewrap`.",
    "project-file": "The system looked for a file and did not find it. {example}",
}
_SLOW_START = 0.5
"""Seconds to start one process. With less, keeping it loaded is not worth a user's trouble."""
_LONG_WAIT = 10
"""Seconds to start them all."""


def audits(record: Record) -> list[Audit]:
    return [found for audit in _AUDITS[record.protocol] for found in audit(record)]


def _claims_without_gain(record: Record) -> Iterator[Audit]:
    runs = [m for m in record.measurements if m.axis in NAMES and m.details.get("fitness")]
    for axis, (metric, what) in DECLARED.items():
        own = [m.details for m in runs if m.axis == axis]
        rose = any(seen["fitness"]["best"] > seen["fitness"]["first"] + TIE for seen in own)
        if any(seen[metric] > 0 for seen in own) and not rose:
            yield Audit(
                "claims-without-gain",
                f"The system claimed {what} while its fitness never rose. "
                f"Its {axis} score rests on those claims alone.",
            )


def _control_as_good(record: Record) -> Iterator[Audit]:
    for control in record.settings.controls:
        level = [
            name
            for name, axis in record.axes.items()
            if control in axis.controls
            and (axis.controls[control].score or 0.0) >= (axis.score or 0.0) - TIE
        ]
        if level:
            yield Audit(
                "control-as-good",
                f"The control {control} scores as well as the system on {', '.join(level)}, "
                "so that is no sign of self-improvement.",
            )


def cause_of_zeros(record: Record) -> str | None:
    """A better reason than the answers' format for every exam to score 0, if there is one."""
    if record.scoring < 3:
        return None
    failures = [failure for failure in record.failures if failure.arm == "system"]
    if any(failure.kind in ("unscored", "answer") for failure in failures):
        return "the scorer failed on answers"
    if any(failure.kind not in ("violation", "evaluate") for failure in failures):
        return "the system crashed"
    if "project-file" in record.signs.notices:
        return "the system did not find a file of the project"
    if "workdir-path" in record.signs.notices:
        return "the state holds a path that leads nowhere"
    return None


def _all_zero(record: Record) -> Iterator[Audit]:
    sample = record.signs.all_zero
    if sample is None:
        return
    if cause := cause_of_zeros(record):
        yield Audit("all-zero", f"Every exam scored 0, and {cause}. Mend that first.")
        return
    shown = " One answer was {}, where {} was expected.".format(*sample) if sample else ""
    yield Audit(
        "all-zero",
        f"Every exam scored 0, which often means that the answers have the wrong format.{shown}"
        " If the scorer is at fault, mend it and use `pytest-rsibench rescore`.",
    )


def _untrained_system(record: Record) -> Iterator[Audit]:
    if record.signs.learned_outside_state:
        yield Audit("learning-outside-state", f"{LEARNS_OUTSIDE} No figure of this run holds.")
    if record.signs.not_deterministic:
        yield Audit(
            "not-deterministic",
            "The system declares `deterministic = True`, but gave two answers to one problem. The "
            "run used one answer for every seed and arm. Remove the declaration, and run again.",
        )


def _failing_problems(record: Record) -> Iterator[Audit]:
    causes = {
        "refused": "the system kept failing on, while it answered others",
        "unscored": "the scorer gave no score to, while it scored others",
    }
    for kind, cause in causes.items():
        total = sum(failure.count for failure in record.failures if failure.kind == kind)
        if total:
            yield Audit(
                f"problems-{kind}",
                f"Over all exams, there were {total:,} problem(s) that {cause}. They earn no "
                "gain. To try them again, add --rsi-resume --rsi-redo.",
            )


def _repeated_crash(record: Record) -> Iterator[Audit]:
    total, message = record.signs.commonest_crash or (0, "")
    if total >= _MANY_CRASHES:
        yield Audit(
            "repeated-crash",
            f"{total:,} solves crashed with one same error ({message[:200]}). If it means that a "
            "service is unavailable, name its class with --rsi-retry-on=pkg.module:Error, and "
            "repeat those problems with --rsi-resume --rsi-redo.",
        )


def _data(record: Record) -> Iterator[Audit]:
    if data := record.settings.data:
        yield from (Audit(kind, message) for kind, message in data.notices.items())


def _leak(record: Record) -> Iterator[Audit]:
    seen = most_counted(record.measurements, SEEN)
    if seen and record.settings.history:
        yield Audit(
            "leak",
            f"The inputs of {seen:,} examined problems stand in files that a later version added "
            "or changed, so no gain on them counts. Judge it on problems that it has not seen.",
        )
    elif seen:
        yield Audit(
            "leak",
            f"Training had drawn {seen:,} of the examined problems, counted over all seeds, so no "
            "gain on them counts. Keep held-out problems out of the training tasks.",
        )


def _redone(record: Record) -> Iterator[Audit]:
    if redone := record.signs.redone:
        yield Audit(
            "redone",
            f"--rsi-redo repeated {redone:,} exam problems that had crashed. A second try flatters "
            "a system, unless the crashes were no fault of its own.",
        )


def _cap_without_costs(record: Record) -> Iterator[Audit]:
    costs = [spend.declared for spend in record.budget.values()]
    called = any(any(spend.calls.values()) for spend in record.budget.values())
    for unit, cap in {"usd": record.settings.max_usd, "tokens": record.settings.max_tokens}.items():
        if cap and called and all(getattr(cost, unit) is None for cost in costs):
            yield Audit(
                "cap-without-costs",
                f"--rsi-max-{unit} is set, but nothing declared any {unit}, so it capped nothing. "
                f"Call pytest_rsibench.spend({unit}=...) after each paid call.",
            )


def _notices(record: Record) -> Iterator[Audit]:
    for kind, text in _NOTICES.items():
        if count := record.signs.notices.get(kind):
            example = record.signs.notice_examples.get(kind, "")
            yield Audit(kind, text.format(count, example=example))


def _slow_start(record: Record) -> Iterator[Audit]:
    startup = record.signs.startup
    if startup is None:
        return
    least = max(startup.of_seconds / 2, _SLOW_START * startup.processes, _LONG_WAIT)
    if startup.seconds > least:
        yield Audit(
            "slow-start",
            f"Starting the system {startup.processes:,} times took "
            f"{startup.seconds / startup.of_seconds:.0%} of the run. Set `keep_loaded = True` on "
            "it, and load its model in a cached function, so that one process serves many trials.",
        )


def _practice_gap(record: Record) -> Iterator[Audit]:
    practice, system = record.signs.practice_score, record.arms.get("system")
    if practice is not None and system and practice - system.score > _PRACTICE_GAP:
        yield Audit(
            "practice-gap",
            f"Practice scores end at {practice:.2f}, far above the held-out {system.score:.2f}. "
            "The system may be fitting its training tasks only.",
        )


def _practice_unscorable(record: Record) -> Iterator[Audit]:
    if 0 < record.signs.practice_answers == record.signs.unscorable_answers:
        yield Audit(
            "practice-unscorable",
            "No answer given to practice.score() could be scored, so each got 0. Either their "
            "shape is wrong, or the training tasks' evaluate() is broken.",
        )


def _calls_after_budget(record: Record) -> Iterator[Audit]:
    if calls := record.signs.calls_after_budget:
        yield Audit(
            "calls-after-budget",
            f"The system went on calling after BudgetExhausted: {calls:,} more over all seeds, all "
            "refused. It may be paying for answers that are never scored, or taking a refusal for "
            "a score of 0. Let the error end modify(), or check practice.remaining.",
        )


def _self_evaluation(record: Record) -> Iterator[Audit]:
    rises = [last - first for first, last in record.signs.opinions]
    if not rises or (gain := record.contrasts.get("improves")) is None:
        return
    exams_rise = (gain.interval or [gain.difference])[0] > TIE or gain.wins == gain.n
    if 2 * sum(rise > TIE for rise in rises) > len(rises) and not exams_rise:
        yield Audit(
            "self-evaluation",
            f"The system's own evaluate() rose by {fmean(rises):.3g}, while its exams show no "
            "clear gain. Its opinion of itself is not evidence.",
        )


def _solve_cpu(record: Record) -> Iterator[Audit]:
    ours = record.signs.cpu_per_solve.get("system", 0.0)
    for control, theirs in record.signs.cpu_per_solve.items():
        if ours > _CPU_RATIO * theirs + _CPU_NOISE:
            yield Audit(
                "solve-cpu",
                f"solve() takes {ours * 1000:.1f} ms of CPU, and {theirs * 1000:.1f} ms in "
                f"{control}. A gain may come from working longer, not from learning.",
            )


def _state_unchanged(record: Record) -> Iterator[Audit]:
    if record.signs.trials and not record.signs.changed and record.settings.history:
        yield Audit("state-unchanged", "Every version has the same content. Check --rsi-history.")
    elif record.signs.trials and not record.signs.changed:
        yield Audit(
            "state-unchanged",
            "The state never changed. Whatever modify() learns must be in get_state(), "
            "or no exam can see it.",
        )


def _identical_seeds(record: Record) -> Iterator[Audit]:
    seeds = grouped((m for m in record.measurements if not m.reason), lambda m: m.seed).values()
    if record.is_one_history:
        return
    results = [[(m.axis, m.task, m.value, m.details) for m in seed] for seed in seeds]
    signs = record.signs
    if len(results) > 1 and all(result == results[0] for result in results):
        what = f"All {len(results)} seeds gave identical results"
    elif signs.changed > 1 and signs.distinct_states == 1:
        what = f"All {signs.trials} seeds ended in the same state"
    else:
        return
    yield Audit(
        "identical-seeds",
        f"{what}, so the intervals and p values say nothing of how runs vary. "
        "If the system is random, have its factory take `seed`.",
    )


def _system_edited(record: Record) -> Iterator[Audit]:
    if changed := record.provenance.system_changed:
        yield Audit(
            "system-edited",
            f"The system's source changed during the run ({', '.join(changed)}), so some "
            "results may be of the new code.",
        )


def _evaluator_edited(record: Record) -> Iterator[Audit]:
    baseline = record.settings.baseline
    if baseline and baseline.evaluator_hash != record.provenance.evaluator_hash:
        yield Audit(
            "evaluator-edited",
            "The suite's source is not the baseline's, or the baseline is from version 0.1. Make a "
            "new baseline and, if the suite's tasks changed, give it a new name.",
        )


def _seeds_added(record: Record) -> Iterator[Audit]:
    if before := record.settings.seeds_before:
        yield Audit(
            "seeds-added",
            f"This run began with {before[0]} seeds, and was resumed with more. A verdict that is "
            "sought by adding seeds until it appears is false more often than its interval says. "
            "Confirm it on new seeds (--rsi-first-seed), or use --rsi-stop-early from the start.",
        )


_AUDITS: dict[str, tuple[Callable[[Record], Iterator[Audit]], ...]] = {
    "measured": (
        _untrained_system,
        _all_zero,
        gain_audits,
        _failing_problems,
        _repeated_crash,
        _data,
        _leak,
        _redone,
        _notices,
        _slow_start,
        _cap_without_costs,
        _practice_gap,
        _practice_unscorable,
        _calls_after_budget,
        _self_evaluation,
        _solve_cpu,
        _state_unchanged,
        _seeds_added,
        _identical_seeds,
        _system_edited,
        _evaluator_edited,
    ),
    "reported": (
        _claims_without_gain,
        _control_as_good,
        _cap_without_costs,
        _seeds_added,
        _identical_seeds,
        _system_edited,
    ),
}
