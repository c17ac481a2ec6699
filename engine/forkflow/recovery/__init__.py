"""Recovery in bulk: triage, plan, and the durable recovery with its canary and controls."""
