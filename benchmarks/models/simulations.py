"""The planner's simulations, which run in the background."""

import zlib

from django.db import models
from django.urls import reverse

from accounts.idempotency import CreatedOnce, one_row_for_each_key
from accounts.models import User
from benchmarks.models.background_jobs import BackgroundJob


class Simulation(BackgroundJob, CreatedOnce):
    owner = models.ForeignKey(User, models.CASCADE, related_name="simulations")
    title = models.CharField(max_length=200)
    options = models.JSONField()  # as `simulations.process` takes them
    notes = models.JSONField(default=list)
    results = models.JSONField(default=list)

    class Meta:
        constraints = [one_row_for_each_key("a_key_simulates_once")]

    def __str__(self) -> str:
        return self.title

    def get_absolute_url(self) -> str:
        return reverse("simulation", args=[self.pk])

    def keep(self, name: str, text: str) -> None:
        self.files.update_or_create(name=name, defaults={"data": zlib.compress(text.encode())})

    def text_of(self, name: str) -> str | None:
        file = self.files.filter(name=name.replace("\0", "")).first()
        return zlib.decompress(file.data).decode() if file else None


class SimulationFile(models.Model):
    """Its jobs, or one policy's schedule, as compressed CSV."""

    JOBS = "jobs"

    simulation = models.ForeignKey(Simulation, models.CASCADE, related_name="files", db_index=False)
    name = models.CharField(max_length=20)
    data = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["simulation", "name"], name="filed_once")]

    def __str__(self) -> str:
        return f"{self.name} of simulation {self.simulation_id}"
