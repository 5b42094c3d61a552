"""A request as the text of a file, which can be mended where it is shown."""

from collections.abc import Iterable, Mapping

from django import forms
from django.core.files.uploadedfile import UploadedFile

from benchmarks.spec.files import yaml_file
from benchmarks.spec.files.limits import MAX_FILE_BYTES
from benchmarks.spec.files.reading import Text, read_text, text_of
from benchmarks.spec.problems import InvalidRequest, refusal
from benchmarks.spec.schema import FIELDS
from benchmarks.spec.written_request import Given
from benchmarks.web.form_fields import source_field

EXAMPLE = """\
framework: [tensorflow, pytorch]
topology: resnet_50
batch_size: [32, 64, 128]
precision: [fp32, bf16]
"""


class FileForm(forms.Form):
    file = forms.FileField(
        label="Request file",
        help_text="XML, YAML, JSON, or a CSV or xlsx plan with a run in each row; "
        f"up to {MAX_FILE_BYTES >> 20} MiB.",
        required=False,
        allow_empty_file=True,
    )
    text = source_field(
        "Its text", "Choose a file, or paste one. You can mend it here.", 18, EXAMPLE
    )
    # "yaml" for a YAML file in braces, which its text alone would pass off as JSON.
    kind = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(
        self, data: Mapping[str, object], file: "UploadedFile[bytes] | None" = None
    ) -> None:
        entered = {name: data.get(name, "") for name in ("text", "kind")}
        self.notes: Iterable[str] = ()
        self._unreadable: InvalidRequest | None = None
        if file is not None:
            try:
                found = text_of(file.read(MAX_FILE_BYTES + 1), file.name or "")
            except InvalidRequest as error:
                self._unreadable = error
            else:
                in_braces = (found.kind, text_of(found.text).kind) == ("yaml", "json")
                entered = {"text": found.text, "kind": "yaml" if in_braces else ""}
                self.notes = found.notes
        super().__init__(entered, label_suffix="")
        if file is not None and not self._unreadable:
            self.fields["text"].label = f"Its text, from {file.name}"

    @classmethod
    def showing(cls, fields: Mapping[str, object]) -> "FileForm":
        order = {name: at for at, name in enumerate(FIELDS) if name != "prototxt"}
        # PostgreSQL does not keep the order of a JSON object's keys.
        names = sorted(fields, key=lambda name: order.get(name, len(order)))
        return cls({"text": yaml_file.write({name: fields[name] for name in names})})

    def clean_file(self) -> None:
        if self._unreadable:
            raise forms.ValidationError([problem.text for problem in self._unreadable.problems])

    def request_fields(self) -> Given:
        """Raises InvalidRequest."""
        if self._unreadable:
            raise self._unreadable
        if not self.data["text"].strip():
            raise refusal("file", "Choose a file, or paste its text.")
        found = text_of(self.data["text"])  # it may have been replaced since the upload
        kind = "yaml" if (self.data["kind"], found.kind) == ("yaml", "json") else found.kind
        return read_text(Text(found.text, kind, tuple(self.notes)))
