"""A page's forms, filled in and sent as a browser would."""

from dataclasses import dataclass, field
from html.parser import HTMLParser


@dataclass
class Form:
    client: object
    action: str
    fields: dict = field(default_factory=dict)  # a list of values for each name

    def send(self, action=None, *, follow=False, **changes):
        """False unticks a box."""
        sent = {name: one for name, one in (self.fields | changes).items() if one is not False}
        return self.client.post(action or self.action, sent, follow=follow)


class _Reader(HTMLParser):
    def __init__(self, client, url):
        super().__init__()
        self.client, self.url, self.forms = client, url, []
        self.fields, self.select, self.textarea = {}, None, None

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        name, kind = given.get("name"), given.get("type")
        if tag == "form":
            self.fields = {}
            if given.get("method") == "post":
                self.forms.append(Form(self.client, given.get("action") or self.url, self.fields))
        elif tag == "input" and name and kind not in ("submit", "file"):
            is_box = kind in ("checkbox", "radio")
            if "checked" in given or not is_box:
                self.fields.setdefault(name, []).append(given.get("value", "on" if is_box else ""))
        elif tag == "select":
            self.select = name
        elif tag == "option" and "selected" in given:
            self.fields.setdefault(self.select, []).append(given["value"])
        elif tag == "textarea":
            self.textarea, self.fields[name] = name, [""]

    def handle_endtag(self, tag):
        self.textarea = None

    def handle_data(self, data):
        if self.textarea:
            self.fields[self.textarea] = [data.removeprefix("\n").replace("\n", "\r\n")]


def forms_in(answer):
    reader = _Reader(answer.client, answer.wsgi_request.get_full_path())
    reader.feed(answer.text)
    return reader.forms


def form_in(answer, having):
    """The first form with a field of this name."""
    return next(form for form in forms_in(answer) if having in form.fields)


def form_at(client, url, having="idempotency_key"):
    return form_in(client.get(url), having)
