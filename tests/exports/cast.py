"""Exports of a few runs, as if those were many."""

from unittest import mock

from benchmarks.exports import delivery, process
from benchmarks.exports.exporter import Exporter
from benchmarks.exports.orders import request_order
from benchmarks.models import Export


def queued_export(user, request, extension="csv"):
    with mock.patch.object(delivery, "_is_large", return_value=True):
        return delivery.file_or_export(user, request_order(request, extension))


def make_next():
    """Here, since another process would not see the test's transaction."""
    exporter, export = Exporter(), Export.claim()
    exporter.folder.mkdir(parents=True)
    process.export_into(exporter.folder, export.pk)
    exporter.finish(export)
    exporter.close()
    return export
