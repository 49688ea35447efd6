"""Looking after the stored data: erasure, retention, backups and the move to PostgreSQL."""
