"""Webhooks, their deliveries, and the causes that have been announced."""
