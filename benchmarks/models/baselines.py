"""Which result a configuration's later runs on the same cards are held against."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache, reduce
from operator import or_

from django.db.models import F, Q, Window
from django.db.models.fields.json import KT
from django.db.models.functions import RowNumber

from benchmarks import access_policy
from benchmarks.access_policy import Audience
from benchmarks.analysis.intervals import FEWEST_FOR_AN_INTERVAL
from benchmarks.models.prepared import Given, Prepared
from benchmarks.models.runs import Run

_SOUND = Q(verdict="clean", trials_counted__gte=FEWEST_FOR_AN_INTERVAL, judged_at__isnull=False)
# A result that was judged to be the baseline stays fit to be it.
_FIT = Q(pinned_at__isnull=False) | Q(standing="baseline") | _SOUND
_ON_THE_MAIN_LINE = Q(definition__commit__on_main_line=True)
_PREFERRED = (F("pinned_at").desc(nulls_last=True), F("judged_at"), F("pk"))


def baseline_for(run: Run) -> Run | None:
    """The latest that was pinned, else the first that was clean and had an interval.

    It may be the run itself. In a project it is of the main line, and of no commit later than the
    run's own or, for a branch, than the one that the branch left from.
    """
    if run.device_id is None:
        return None
    position = run.commit.position if run.commit else None
    query = _baseline(run.request.private_to, position, run.fingerprint.get("further_devices"))
    return next(iter(query.instances(key=run.configuration_key, device=run.device_id)), None)


@lru_cache(maxsize=32)
def _baseline(
    audience: Audience | None, position: int | None, further: str | None
) -> Prepared[Run]:
    like = Run.objects.comparable().filter(
        _FIT, seen_by(audience), configuration_key=Given("key"), device=Given("device")
    )
    if position is not None:
        like = like.filter(_ON_THE_MAIN_LINE, definition__commit__position__lte=position)
    if further:
        like = like.filter(fingerprint__further_devices=further)
    return Prepared(lambda: like.order_by(*_PREFERRED)[:1])


def baseline_ids(configuration_key: str, runs: Iterable[Run]) -> list[int]:
    """As `baseline_for`, in one query, for runs of one configuration on different cards."""
    cards: dict[Q, list[str]] = defaultdict(list)
    for run in runs:
        if run.device_id:
            line = _ON_THE_MAIN_LINE if run.request.project_id else Q()
            cards[seen_by(run.request.private_to) & line].append(run.device_id)
    if not cards:
        return []
    own = reduce(or_, (seen & Q(device__in=ids) for seen, ids in cards.items()))
    like = Run.objects.comparable().filter(_FIT, own, configuration_key=configuration_key)
    same_cards = (F("device"), KT("fingerprint__further_devices"))
    ranked = like.annotate(place=Window(RowNumber(), partition_by=same_cards, order_by=_PREFERRED))
    return list(ranked.filter(place=1).values_list("pk", flat=True))


def seen_by(audience: Audience | None) -> Q:
    """A private result is the baseline only of runs with the same audience, or it would show."""
    public = Q(request__private=False)
    return public | access_policy.requests_of(audience, "request__") if audience else public
