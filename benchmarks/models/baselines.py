"""Which result a configuration's later runs on a card are held against."""

from django.db.models import F, Q

from benchmarks.models.runs import Run


def baseline_for(run: Run) -> Run | None:
    """The latest that was pinned, else the first that was clean. It may be the run itself.

    A private result is the baseline only of its owner's private runs, or it would show through.
    """
    if run.device_id is None:
        return None
    request = run.request
    seen = Q(request__private=False)
    if request.private:
        seen |= Q(request__owner=request.owner_id)
    like = Run.objects.comparable().filter(
        seen, configuration_key=run.configuration_key, device=run.device_id
    )
    fit = like.filter(Q(pinned_at__isnull=False) | Q(verdict="clean", judged_at__isnull=False))
    return fit.order_by(F("pinned_at").desc(nulls_last=True), "judged_at", "pk").first()
