"""Settings: what they are (`settings`), where they come from (`loading`), and the patterns in them (`patterns`)."""
