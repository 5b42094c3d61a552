"""The titles of runs, stored once each so that a search need not build them."""

from django.db import models


class SearchedTitle(models.Model):
    digest = models.CharField(max_length=64, unique=True)  # a text may be too long for an index
    text = models.TextField()

    def __str__(self) -> str:
        return self.text
