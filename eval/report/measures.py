"""The rates at which a report on all pairs gives its figures, and what it calls them."""

from patchface.files.errors import InputError
from patchface.files.naming import argument

FALSE_ACCEPTS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
FALSE_ALARMS = (1.0, 1e-1, 1e-2, 1e-3)
HEADLINE_ACCEPTS, HEADLINE_ALARMS = 1e-3, 1e-2


def check_rate(far: float | None) -> None:
    if far is not None and far not in FALSE_ACCEPTS:
        raise InputError(f"{argument('far')} is one of {', '.join(map(str, FALSE_ACCEPTS))}.")


def accepts_title(rate: float) -> str:
    return f"True accepts at {100 * rate:g}% false accepts"


def alarms_title(rate: float) -> str:
    return "Rank 1, with no threshold" if rate == 1 else f"Rank 1 at {100 * rate:g}% false alarms"
