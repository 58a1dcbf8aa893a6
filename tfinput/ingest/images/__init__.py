"""Image files and masks: finding them (`paths`), verifying them (`pictures`), and encoding them (`masks`)."""
