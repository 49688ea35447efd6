"""Watching experiments: alerts and their webhooks, and the ramp plans that an alarm halts."""
