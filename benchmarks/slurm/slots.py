"""A pool as the scheduler sees it: a host, with a device for each job that may be submitted."""

from django.db.models import Max

from benchmarks.models import Device, Host, Pool
from benchmarks.models.transitions import scheduling_lock


def host_of(pool: Pool) -> Host:
    """Brings its rows in step with the pool."""
    described = {"pool": pool, "name": pool.name, "machine": pool.machine, "engines": ["local"]}
    described["memory_bytes"] = pool.node_memory_bytes
    with scheduling_lock():
        host, _ = Host.objects.update_or_create(installation=f"pool {pool.pk}", defaults=described)
        if not host.removed:
            _match_slots(pool, host)
    return host


def _match_slots(pool: Pool, host: Host) -> None:
    known = set(host.devices.values_list("index", flat=True))
    Device.objects.bulk_create(
        Device(id=f"pool-{pool.pk}-job-{index + 1}", host=host, index=index)
        for index in range(pool.max_jobs)
        if index not in known
    )
    seen = Device.objects.filter(kind="gpu", model__iexact=pool.gpu_model).exclude(host=host)
    slot = {
        "kind": "gpu" if pool.gpu_model else "cpu",
        "model": pool.gpu_model or f"A node of {pool.name}",
        "memory_bytes": seen.aggregate(most=Max("memory_bytes"))["most"],
        **{name: getattr(pool, name) for name in ("capability", "driver", "price")},
    }
    host.devices.exclude(**slot).update(**slot)
    host.devices.filter(index__lt=pool.max_jobs, removed=True).update(enabled=True, removed=False)
    host.devices.filter(index__gte=pool.max_jobs, removed=False).update(enabled=False, removed=True)
