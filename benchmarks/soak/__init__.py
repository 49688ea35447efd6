"""Two replicas on PostgreSQL under mixed traffic and every fault, checked against a ledger."""
