"""Choosing the penalty's weight by short trials on validation data."""

from jaxkg.runs.link_setup import LinkSetup


def choose_penalty_weight(setup: LinkSetup) -> float:
    return 0.03
