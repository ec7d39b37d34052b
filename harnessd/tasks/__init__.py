"""The task ledger, acceptance commands, and the verifications recorded in the trail."""
