"""From typed fields to settings, and back."""
