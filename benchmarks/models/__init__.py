"""One module for each aggregate. A state changes only through `Stateful.move`."""

from benchmarks.models.acceptances import Acceptance, CardVerdict, WeeklyAcceptance
from benchmarks.models.assets import AllowedModel, AssetAlias, AssetCopy, PinnedAsset
from benchmarks.models.card_health import HealthRecord
from benchmarks.models.catalogue import Stack
from benchmarks.models.checkouts import Checkout
from benchmarks.models.exports import Export
from benchmarks.models.gates import Bisection, Gate
from benchmarks.models.hosts import Device, Host
from benchmarks.models.installs import Install, PackageList
from benchmarks.models.lab import Lab
from benchmarks.models.metrics import RunMetric, TrialMetric
from benchmarks.models.pools import Pool
from benchmarks.models.presets import Preset
from benchmarks.models.projects import Project, ProjectCommit, ProjectFile
from benchmarks.models.queues import Queue, WorkHistory
from benchmarks.models.report_links import ReportLink
from benchmarks.models.requests import Definition, Request
from benchmarks.models.runs import Run, RunQuerySet
from benchmarks.models.searched_titles import SearchedTitle
from benchmarks.models.simulations import Simulation, SimulationFile
from benchmarks.models.streams import Chunk, TelemetryBlock
from benchmarks.models.teams import Membership, Team
from benchmarks.models.trials import Lease, Trial
from benchmarks.models.usage import Usage
from benchmarks.models.usage_sums import Span, UsageSum, WaitList
from benchmarks.models.webhooks import Delivery, Webhook
from benchmarks.models.workloads import RegisteredWorkload, WorkloadParameter
from benchmarks.states import InstallState, Purpose, State

__all__ = [
    "Acceptance",
    "AllowedModel",
    "AssetAlias",
    "AssetCopy",
    "Bisection",
    "CardVerdict",
    "Checkout",
    "Chunk",
    "Definition",
    "Delivery",
    "Device",
    "Export",
    "Gate",
    "HealthRecord",
    "Host",
    "Install",
    "InstallState",
    "Lab",
    "Lease",
    "Membership",
    "PackageList",
    "PinnedAsset",
    "Pool",
    "Preset",
    "Project",
    "ProjectCommit",
    "ProjectFile",
    "Purpose",
    "Queue",
    "RegisteredWorkload",
    "ReportLink",
    "Request",
    "Run",
    "RunMetric",
    "RunQuerySet",
    "SearchedTitle",
    "Simulation",
    "SimulationFile",
    "Span",
    "Stack",
    "State",
    "Team",
    "TelemetryBlock",
    "Trial",
    "TrialMetric",
    "Usage",
    "UsageSum",
    "WaitList",
    "Webhook",
    "WeeklyAcceptance",
    "WorkHistory",
    "WorkloadParameter",
]
