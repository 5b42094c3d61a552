"""The menu: a section for each job that people come to do, and the pages of each."""

from dataclasses import dataclass

from django.http import HttpRequest

from benchmarks import access_policy


@dataclass(frozen=True)
class Entry:
    title: str
    route: str
    beneath: tuple[str, ...] = ()  # the routes of the pages that are reached from it


@dataclass(frozen=True)
class Section:
    """Its title leads to its first entry."""

    title: str
    entries: tuple[Entry, ...]
    for_administrators: bool = False


_WAYS_TO_ASK = (
    *("ask-speed", "ask-better", "ask-upgrade", "ask-health"),
    *("new-sizing", "new-gate", "new-bisection", "from-file"),
)
_OF_RESULTS = (
    *("request", "request-settings", "share-request", "correct-request"),
    *("run", "correct-run", "trend", "gate", "bisection", "large-export"),
)
SECTIONS = (
    Section("Home", (Entry("Home", "home"),)),
    Section(
        "Run",
        (
            Entry("New request", "new-request", _WAYS_TO_ASK),
            Entry("Presets", "presets", ("preset", "ready-preset")),
            Entry("Projects", "projects", ("project",)),
        ),
    ),
    Section(
        "Results",
        (
            Entry("History", "history", _OF_RESULTS),
            Entry("Compare", "compare", ("share-comparison",)),
            Entry("Leaderboard", "leaderboard"),
            Entry("Import", "import"),
        ),
    ),
    Section(
        "Lab",
        (
            Entry("Fleet", "fleet", ("device", "host", "acceptance")),
            Entry("Queue", "queue"),
            Entry("Stacks", "stacks", ("stack",)),
            Entry("Teams", "teams", ("team", "found-team", "change-team", "add-team-member")),
            Entry("Planner", "planner", ("simulation",)),
        ),
    ),
    Section(
        "Administer",
        (
            Entry("Dashboard", "dashboard"),
            Entry("Webhooks", "webhooks", ("webhook", "add-webhook", "change-webhook")),
            Entry("Audit log", "audit"),
            Entry("Admin", "admin:index"),
        ),
        for_administrators=True,
    ),
)


@dataclass(frozen=True)
class Menu:
    """What one reader is offered, and where in it the page at hand belongs."""

    sections: list[Section]
    section: Section | None = None
    entry: Entry | None = None


def menu_for(http: HttpRequest) -> Menu:
    is_administrator = access_policy.may_administer(http.user)
    sections = [one for one in SECTIONS if is_administrator or not one.for_administrators]
    route = http.resolver_match.url_name if http.resolver_match else None
    for section in sections:
        for entry in section.entries:
            if route in (entry.route, *entry.beneath):
                return Menu(sections, section, entry)
    return Menu(sections)
