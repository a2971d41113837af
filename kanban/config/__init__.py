"""What the user wrote: settings, lanes, roles, workflows and adapters."""
