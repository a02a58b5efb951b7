"""Worker processes, thread pools, events and cancellation."""
