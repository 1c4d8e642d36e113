"""Scenario, config and waiver files as validated, frozen values."""
