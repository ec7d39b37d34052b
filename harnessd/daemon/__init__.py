"""The long-lived process that receives events from the shims."""
