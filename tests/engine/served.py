"""The app of a worker in a process of its own."""

import os
from datetime import timedelta

from tests.engine.bank import refunds
from tests.engine.support import app_of


def crash_app(url):
    return app_of(
        [
            refunds(url),
            refunds(url, name="blind_refund", lookup=False),
            refunds(url, name="patient_refund", sync=True, settle=timedelta(hours=1)),
        ]
    )


app = crash_app(os.environ.get("BANK", ""))
