"""What a user can ask for: run, plan, verify, status, drop, clean, query and export."""
