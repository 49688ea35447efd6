"""Redoing a draw from raw logs, with no database."""

from assign.files.replay.job import Replay, replay_files

__all__ = ["Replay", "replay_files"]
