"""Reading a page's query string."""

from django.http import HttpRequest


def number_in(http: HttpRequest, name: str) -> int | None:
    text = http.GET.get(name, "")
    return int(text) if text.isdecimal() and len(text) < 16 else None
