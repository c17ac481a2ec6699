"""How Forkflow alone behaves at scale, feature by feature."""
