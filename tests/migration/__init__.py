"""What earlier releases stored must stay readable, and their workflows must finish."""
