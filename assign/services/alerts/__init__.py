"""Alerts: finding their causes, announcing each once, and delivering them to webhooks."""
