"""Workers as operating-system processes: loading the app, signals, logs and supervision."""
