"""Slurm partitions that take runs."""

from datetime import timedelta

from django.core.validators import MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models

from benchmarks.models.catalogue import VERSION
from benchmarks.models.money import price_field

_SLURM_NAME = RegexValidator(r"^[\w.][\w.-]*\Z", "Write it as Slurm does, without spaces.")


class Pool(models.Model):
    """The scheduler sees it as a host with a slot for each job that may be submitted at once."""

    name = models.CharField(
        max_length=40,
        unique=True,
        validators=[
            RegexValidator(
                r"^(?!none$)[a-z0-9][a-z0-9_-]*\Z", "Use a-z, 0-9, '_' and '-', and not “none”."
            )
        ],
    )
    partition = models.CharField(max_length=100, validators=[_SLURM_NAME])
    max_jobs = models.PositiveSmallIntegerField(
        "most jobs",
        default=4,
        validators=[MinValueValidator(1), MaxValueValidator(2048)],
        help_text="Pending and running together.",
    )
    gpu_model = models.CharField(
        "GPU model",
        max_length=200,
        blank=True,
        help_text="As nvidia-smi names it. Blank for a pool of CPUs, whose jobs take a whole node.",
    )
    gres_type = models.CharField(
        "GRES type",
        max_length=100,
        blank=True,
        validators=[_SLURM_NAME],
        help_text="Such as a100, where the partition has several models.",
    )
    capability = models.CharField(
        "compute capability",
        max_length=8,
        blank=True,
        validators=[VERSION],
        help_text="Needed for GPUs.",
    )
    driver = models.CharField(max_length=80, blank=True, validators=[VERSION])
    machine = models.CharField("architecture", max_length=32, default="x86_64")
    node_memory_bytes = models.BigIntegerField("memory of a node")
    node_gpus = models.PositiveSmallIntegerField(
        "GPUs in a node", default=1, validators=[MinValueValidator(1)]
    )
    cpus = models.PositiveSmallIntegerField(
        "CPUs for each GPU of a job", default=4, validators=[MinValueValidator(1)]
    )
    price = price_field()
    install_time = models.DurationField(default=timedelta(minutes=15))
    options = models.CharField(
        "further sbatch options", max_length=500, blank=True, help_text="Such as --account=lab."
    )
    setup = models.TextField(
        "set-up on the node",
        blank=True,
        help_text="Shell lines that run first. They may change the PATH and export settings.",
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def in_use(cls) -> "models.QuerySet[Pool]":
        return cls.objects.exclude(
            pk__in=cls.objects.filter(hosts__removed=True, hosts__is_node=False)
        )
