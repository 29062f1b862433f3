"""What the speed and fault measurements share: a scripted model, and a site to run in."""
