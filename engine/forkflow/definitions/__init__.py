"""What an application declares: its app, steps and workflows."""
