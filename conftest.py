from hypothesis import HealthCheck, settings

pytest_plugins = ["pytester"]

# Seeded, and indifferent to the machine's speed.
settings.register_profile(
    "project", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("project")
