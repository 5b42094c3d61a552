"""Finding accounts by the email addresses that someone typed."""

from collections.abc import Iterable

from accounts.models import User
from benchmarks.spec.problems import InvalidRequest, Problem, quoted


def people_at(addresses: Iterable[str], field: str) -> list[User]:
    """Raises InvalidRequest for `field`, with a problem for each unknown address."""
    wanted = list(dict.fromkeys(address.strip().lower() for address in addresses))
    found = User.objects.filter(removed=False).in_bulk(wanted, field_name="email")
    if missing := [address for address in wanted if address not in found]:
        raise InvalidRequest(
            Problem(field, f"There is no account with the address {quoted(address)}.")
            for address in missing
        )
    return [found[address] for address in wanted]
