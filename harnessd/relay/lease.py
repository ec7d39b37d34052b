"""The relay's lease, which has one holder and expires.

Functions that modify a chain must be called inside `get_relay_store(root).open_for_update()`.
"""

import os
from datetime import timedelta

from harnessd.model.tasks import get_utc_now
from harnessd.relay.state import Generation, LeaseOffer, RelayChain
from harnessd.support.errors import HarnessError
from harnessd.support.hashing import compute_hash


def claim_lease(chain: RelayChain, token: str = "") -> Generation:
    """Append and return a new generation that holds the lease of `chain`.

    An offered lease requires the offer's `token`. Any caller may claim an unheld or expired lease.
    Raise HarnessError if `token` is wrong, the lease is held, or a takeover would exceed
    `max_generations`.
    """
    cancel_expired_offer(chain)
    holder = chain.holder
    if chain.offer:
        if _hash_token(token) != chain.offer.digest:
            raise HarnessError(
                "The lease is offered to the successor that has its token. "
                "End your turn, and change nothing."
            )
    elif holder and holder.expires > get_utc_now():
        raise HarnessError(
            f"Generation {len(chain.generations)} holds the lease. "
            "End your turn, and change nothing."
        )
    elif holder:
        _require_generation_capacity(chain)
        chain.add_alert(
            f"The lease of generation {len(chain.generations)} expired, "
            "and another session took over."
        )
    chain.offer = None
    chain.generations.append(
        Generation(
            lease=os.urandom(6).hex(),
            claimed=get_utc_now(),
            expires=get_utc_now() + _get_lease_duration(chain),
        )
    )
    return chain.generations[-1]


def offer_lease(chain: RelayChain, timeout_seconds: float) -> str:
    """Offer the lease of `chain` for `timeout_seconds`, and return the successor's token.

    The current holder keeps the lease until a successor claims it, even if the offer expires.
    """
    cancel_expired_offer(chain)
    if not chain.holder:
        raise HarnessError("No session holds the lease yet. `harnessd relay claim` takes it.")
    if chain.offer:
        raise HarnessError(
            "The lease is already offered. Wait until it is claimed or the offer expires."
        )
    _require_generation_capacity(chain)
    token = os.urandom(12).hex()
    chain.offer = LeaseOffer(
        digest=_hash_token(token), expires=get_utc_now() + timedelta(seconds=timeout_seconds)
    )
    chain.holder.expires = chain.offer.expires + _get_lease_duration(chain)
    return token


def cancel_expired_offer(chain: RelayChain) -> None:
    if chain.offer and not chain.is_offered:
        chain.offer = None
        chain.add_alert(
            f"The offer expired, so the lease returned to generation {len(chain.generations)}."
        )


def is_lease_renewal_due(chain: RelayChain) -> bool:
    """Return whether the lease of `chain` needs renewal.

    Renewal is due if the offer has expired or less than half of the lease duration remains. This
    threshold avoids writing the relay file on most events.
    """
    has_offer_expired = chain.offer is not None and not chain.is_offered
    return has_offer_expired or (
        chain.holder is not None
        and chain.holder.expires - get_utc_now() < _get_lease_duration(chain) / 2
    )


def renew_lease(chain: RelayChain) -> None:
    cancel_expired_offer(chain)
    if chain.holder:
        chain.holder.expires = max(chain.holder.expires, get_utc_now() + _get_lease_duration(chain))


def _require_generation_capacity(chain: RelayChain) -> None:
    if len(chain.generations) >= chain.max_generations:
        raise HarnessError(
            f"The chain has reached its limit of {chain.max_generations} generations "
            "(gates.relay.max_generations). The holder must continue, "
            "or the user can run `harnessd relay end`."
        )


def _get_lease_duration(chain: RelayChain) -> timedelta:
    return timedelta(minutes=chain.lease_minutes)


def _hash_token(token: str) -> str:
    return compute_hash(os.fsencode(token.strip()))
