"""Incidents, and the alerts that explain them."""
