"""Invented teams, and ten weeks of their work, for the demo's dashboard.

A few runs go through the portal's own code, with told results. The rest are copies of those.
"""

import copy
import random
from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from pydantic import TypeAdapter

from accounts.enrolment import create_verified_user
from accounts.models import Notice
from benchmarks.agent.execution import claim
from benchmarks.agent.installs import work_on_install
from benchmarks.analysis.measurements import Measurement
from benchmarks.dispatch.endings import end_trial
from benchmarks.dispatch.passes import dispatch
from benchmarks.models import Device, Install, Request, Team, Trial, Usage, clock
from benchmarks.runner.plan import Outcome
from benchmarks.submission.intake import submit

DAYS = 70
TEAMS = {"Vision": 2500, "Speech": 1500, "Platform": None}  # with their monthly budgets
# Each person's team, and the cards that the person takes, the favourite most often.
PEOPLE = {
    "vision-1": ("Vision", ["A100", "A100", "V100"]),
    "vision-2": ("Vision", ["A100", "V100", "V100"]),
    "speech-1": ("Speech", ["V100", "V100", "P1000"]),
    "speech-2": ("Speech", ["A100"]),
    "platform-1": ("Platform", ["P1000", "P1000", "V100", "A100"]),
    "intern": (None, ["P1000"]),
}


@dataclass(frozen=True)
class Work:
    card: str
    topology: str
    minutes: int
    watts: float | None
    rate: float = 0
    failure: str = ""


WORK = [
    Work("A100", "resnet_50", 150, 340, rate=1450),
    Work("A100", "vgg_19", 65, 365, rate=610),
    Work("V100", "resnet_50", 110, 240, rate=390),
    Work("V100", "googlenet", 45, 215, rate=820),
    Work("P1000", "googlenet", 130, None, rate=95),
    Work("P1000", "vgg_19", 2, None, failure="out_of_memory"),
    Work("V100", "vgg_19", 240, 245, failure="wall_time"),
]
_BATCH = 48  # which none of the demo's live requests has, so these are no baselines for those


def invent(administrator):
    """The demo's host must be online, and none of its workers running."""
    teams = {name: Team.objects.create(name=name, monthly_budget=TEAMS[name]) for name in TEAMS}
    users = {name: create_verified_user(f"{name}@example.com", None) for name in PEOPLE}
    for name, (team, _) in PEOPLE.items():
        if team:
            teams[team].memberships.create(user=users[name], lead=name.endswith("-1"))
    teams["Platform"].memberships.create(user=administrator)
    originals = {work: _run_once(users["intern"], work) for work in WORK}
    now, chance = clock.now(), random.Random(0)
    with transaction.atomic():
        for name, work, submitted, start in _calendar(now, chance):
            _copy(originals[work], users[name], teams.get(PEOPLE[name][0]), submitted, start)
        Usage.objects.filter(
            trial_id__in=Trial.objects.filter(run__request__in=originals.values())
        ).delete()
        Request.objects.filter(pk__in=[request.pk for request in originals.values()]).delete()
        Notice.objects.all().delete()
        Device.objects.update(added_at=now - timedelta(days=DAYS + 1))


def _run_once(user, work):
    fields = {"stack": "simulated-gpu", "gpu_model": work.card, "topology": work.topology}
    request = submit(user, {**fields, "batch_size": _BATCH, "repeats": 1, "wall_time": "4h"})
    for install in Install.objects.filter(state="pending"):
        work_on_install(install.pk)
    dispatch()
    trial = Trial.objects.get(run__request=request)
    claim(trial)
    end_trial(trial.pk, _outcome(work, trial))
    request.refresh_from_db()
    return request


def _outcome(work, trial):
    seconds = 60 * work.minutes
    whole = {"duration_s": seconds, "energy_j": work.watts and work.watts * seconds}
    whole["environment"] = {"device_id": trial.device_id, "stack": "simulated-gpu"}
    if work.failure:
        return Outcome(work.failure, **whole)
    measured = {"method": "told", "items_per_step": _BATCH, "timed_s": seconds}
    measured["steps"] = {"training": round(work.rate * seconds / _BATCH)}
    measured["phases"] = {"training": {"windows": [[0, seconds]]}}
    metrics = {"training_throughput": work.rate, "forward_throughput": 3 * work.rate}
    measurement = TypeAdapter(Measurement).validate_python(measured)
    return Outcome(measurement=measurement, metrics=metrics, **whole)


def _calendar(now, chance):
    """Who submits what and when, and when its card is free. Weekdays are busier."""
    free_at = {}
    for days_ago in range(DAYS, -1, -1):
        day = (now - timedelta(days=days_ago)).replace(hour=7, minute=0)
        count = chance.randint(4, 11) if day.weekday() < 5 else chance.randint(0, 3)
        for hour in sorted(chance.uniform(0, 12) for _ in range(count)):
            name = chance.choice(list(PEOPLE))
            card = chance.choice(PEOPLE[name][1])
            offered = [work for work in WORK if work.card == card]
            [work] = chance.choices(offered, [1 if one.failure else 12 for one in offered])
            submitted = day + timedelta(hours=hour)
            start = max(submitted + timedelta(seconds=2), free_at.get(card, submitted))
            if (end := start + timedelta(minutes=work.minutes)) < now:
                free_at[card] = end
                yield name, work, submitted, start


def _copy(request, user, team, submitted, start):
    run = request.runs.get()
    trial = run.trials.get()
    end = start + timedelta(seconds=trial.used_s)
    times = {"started_at": start, "finished_at": end}
    new_request = _saved_like(request, owner=user, team=team, created_at=submitted, finished_at=end)
    new_run = _saved_like(run, request=new_request, judged_at=end, **times)
    new_trial = _saved_like(trial, run=new_run, assigned_at=start, **times)
    for row in run.metric_rows.all():
        _saved_like(row, run=new_run)
    for row in trial.metric_rows.all():
        _saved_like(row, trial=new_trial)
    for row in Usage.objects.filter(trial_id=trial.pk):
        _saved_like(row, trial_id=new_trial.pk, run=new_run, user=user, team=team, **times)


def _saved_like(row, **changes):
    made = copy.copy(row)
    for name, value in {"pk": None, **changes}.items():
        setattr(made, name, value)
    made.save(force_insert=True)
    return made
