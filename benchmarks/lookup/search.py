"""Finding runs and requests by words, for the history page and the API alike.

Every word must be somewhere, or be the row's number. A run is also found by its title.
"""

import re
from collections.abc import Callable, Iterable
from functools import cached_property

from django.db import connection
from django.db.models import F, Min, Model, Q, QuerySet, Window

from accounts.models import User
from benchmarks.models import Device, Request, Run, RunQuerySet, SearchedTitle, Stack
from benchmarks.models.requests import RequestQuerySet
from benchmarks.models.skip_scans import distinct_texts
from benchmarks.upkeep.searched_titles import TITLE_COLUMNS, searched_titles
from benchmarks.workloads.frameworks import NAMED_FRAMEWORKS

_FRAMEWORK_NAMED = {title.lower(): name for name, title in NAMED_FRAMEWORKS.items()}
# The parts of a title that a run has a column for.
_COLUMN_PHRASE = re.compile(
    r"(?<![^ ,])(?:batch (?P<batch>[0-9]{1,9})|largest batch"
    rf"|on (?P<framework>{'|'.join(map(re.escape, _FRAMEWORK_NAMED))}))(?![^ ,])"
)
_MOST_LISTED = 500  # of ids or texts in one condition
_MOST_WORDINGS = 3000  # to jump through more is slower than to read every run's


def search_requests(requests: RequestQuerySet, text: str) -> RequestQuerySet:
    return requests.filter(_every_word(text.lower(), _in_requests))


def search_runs(runs: RunQuerySet, text: str) -> RunQuerySet:
    """A title's workload, framework and batch are found in their columns, and what follows a comma
    is also looked for in the titles of the runs that those leave."""
    typed = " ".join(text.lower().split())
    of_columns = Q(*map(_in_its_column, _COLUMN_PHRASE.finditer(typed)))
    first, *further = (part.strip() for part in _COLUMN_PHRASE.sub("", typed).split(","))
    in_runs = _RunWords().having
    of_words = _every_word(first, in_runs)
    found = of_columns & of_words
    if options := [part for part in further if part]:
        of_options = _having_options(runs.filter(found).order_by(), options, in_runs)
        found = of_columns & _meeting_both(of_words, of_options)
    return runs.filter(found | _named_exactly(typed) if of_columns else found)


def _meeting_both(of_words: Q, of_options: Q) -> Q:
    """SQLite would use an index for one of the two, and read each whole run that it finds to test
    the other. To compare the ids from both indexes takes a third of that time."""
    if connection.vendor != "sqlite" or not of_words:
        return of_words & of_options
    with_options = Run.objects.filter(of_options).values("pk")
    # Adding 0 keeps SQLite from looking up each of those ids in the table.
    with_words = Run.objects.filter(of_words).alias(number=F("pk") + 0)
    return Q(pk__in=with_words.filter(number__in=with_options).values("pk"))


def _every_word(text: str, having: Callable[[str], Q]) -> Q:
    every = Q()
    for word in dict.fromkeys(text.split()):
        found = having(word)
        if (number := word.lstrip("#")).isdecimal() and len(number) < 16:
            found |= Q(pk=int(number))
        every &= found
    return every


def _in_requests(word: str) -> Q:
    owners = User.objects.filter(Q(email__icontains=word) | Q(name__icontains=word))
    return Q(lower_name__contains=word) | Q(owner__in=_ids(owners))


class _RunWords:
    """Each name is searched once in its own table, and not once for each run. The query on runs
    then names only what was found, so that the database can choose its indexes."""

    @cached_property
    def _wordings(self) -> list[str]:
        return distinct_texts(Run.objects.all(), "words", _MOST_WORDINGS)

    def having(self, word: str) -> Q:
        own = [text for text in self._wordings if word in text]
        is_listed = len(self._wordings) < _MOST_WORDINGS and len(own) <= _MOST_LISTED
        return (
            (Q(words__in=own) if is_listed else Q(words__contains=word))
            | Q(request__in=_ids(Request.objects.filter(_in_requests(word))))
            | Q(stack__in=_ids(Stack.objects.filter(name__icontains=word)))
            | Q(device__in=_ids(Device.objects.filter(host__name__icontains=word)))
        )


def _ids(rows: QuerySet[Model]) -> Iterable[object]:
    """A list if they are few, and else a subquery."""
    ids = rows.order_by().values_list("pk", flat=True)
    return few if len(few := list(ids[: _MOST_LISTED + 1])) <= _MOST_LISTED else ids


def _in_its_column(phrase: re.Match[str]) -> Q:
    if phrase["framework"]:
        return Q(framework=_FRAMEWORK_NAMED[phrase["framework"]])
    return Q(batch_size=phrase["batch"]) if phrase["batch"] else Q(batch_size__isnull=True)


def _named_exactly(typed: str) -> Q:
    """A request's name may read like a title without being that of its runs."""
    names = Request.objects.filter(lower_name__contains=typed)
    return Q(request__in=_ids(names.filter(name__iregex=f"{re.escape(typed)}($|[^0-9])")))


def _having_options(runs: RunQuerySet, options: list[str], in_runs: Callable[[str], Q]) -> Q:
    """An option that no title has is searched for word by word. Titles that are not stored yet are
    built here."""
    unstored = runs.filter(searched_title=None)
    firsts = unstored.values(*TITLE_COLUMNS).annotate(first=Min("pk")).values("first")
    titles = searched_titles(Run.objects.filter(pk__in=firsts))
    with_first = unstored.annotate(first=Window(Min("pk"), partition_by=TITLE_COLUMNS))
    every = Q()
    for option in options:
        stored = SearchedTitle.objects.filter(text__contains=f" {option} ")
        in_title = Q(searched_title__in=_ids(stored))
        if built := [pk for pk, title in titles.items() if f" {option} " in title]:
            in_title |= Q(pk__in=_ids(with_first.filter(first__in=built)))
        every &= in_title if runs.filter(in_title).exists() else _every_word(option, in_runs)
    return every
