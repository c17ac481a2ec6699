from django.db import models


class Account(models.Model):
    email = models.EmailField(unique=True)
    credits = models.IntegerField(default=0)

    @property
    def workflow_id(self) -> str:
        return f"welcome-{self.pk}"
