"""The short forms that start a gate and a bisection."""

from collections.abc import Mapping

from django import forms

from accounts.models import User
from benchmarks.gating.pairing import Asked
from benchmarks.models import Project
from benchmarks.models.fleet_views import current_fleet
from benchmarks.spec.problems import InvalidRequest
from benchmarks.submission.commits import project_named
from benchmarks.web.form_fields import offer_teams, text_field

_REQUEST_FIELDS = ("topology", "gpu_model", "team", "private")
_MAIN = "the main branch"


class CommitsForm(forms.Form):
    project = forms.CharField(widget=forms.Select)
    topology = text_field("Benchmark", "all of them", "A workload in benchyard.yaml.")
    gpu_model = forms.CharField(label="Device", required=False, widget=forms.Select)
    time_allowed = text_field("Time allowed", "30m", "For trials. Waiting does not count.")
    team = forms.CharField(required=False, widget=forms.Select, help_text="It pays.")
    private = forms.BooleanField(required=False, help_text="Hidden from the other members.")

    def __init__(
        self, user: User, data: Mapping[str, object] | None, initial: dict[str, str]
    ) -> None:
        super().__init__(data, initial=initial, label_suffix="")
        self._user = user
        self.projects = list(Project.objects.visible_to(user).values_list("name", flat=True))
        devices = {one.gpu_model: one.model for one in current_fleet().part("").enabled_devices}
        self.fields["project"].widget.choices = [(name, name) for name in self.projects]
        self.fields["gpu_model"].widget.choices = [("", "Any"), *sorted(devices.items())]
        offer_teams(self, user)

    def asked(self) -> Asked:
        """Raises InvalidRequest."""
        given = self.cleaned_data
        fields = {name: given[name] for name in _REQUEST_FIELDS if given.get(name)}
        project = project_named(given["project"], self._user)
        return Asked.read(self._user, project, fields, given["time_allowed"])

    def show(self, error: InvalidRequest) -> None:
        for problem in error.problems:
            self.add_error(problem.field if problem.field in self.fields else None, problem.message)


class GateForm(CommitsForm):
    head = forms.CharField(label="Your commit", help_text="A branch, tag or hash that is pushed.")
    base = text_field("Against", _MAIN)


class BisectionForm(CommitsForm):
    good = forms.CharField(label="Good commit", help_text="A tag or hash from before it slowed.")
    bad = text_field("Bad commit", _MAIN)
    metric = text_field("Metric", "the one that regressed most")
