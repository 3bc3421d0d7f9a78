"""The variables that say how to reach an S3 server."""

from collections.abc import Mapping

# KFP's launcher shares a task's environment and reads AWS_* for its own bucket, so nasflow's variables get a prefix.
OWN_PREFIX = "NASFLOW_"
KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
SHORTEST_SECRET = 6  # Shorter secrets are not masked, since they would match parts of ordinary words.
ENDPOINTS = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")
REGIONS = ("AWS_REGION", "AWS_DEFAULT_REGION")
# Each group is read either wholly from the prefixed variables or wholly from the standard variables.
GROUPS = (KEYS, ENDPOINTS, REGIONS, ("AWS_ENDPOINT_URL_STS",))

# This maps each key of the store's Secret to the variable that holds it in a pipeline's task.
SECRET_VARIABLES = {name: OWN_PREFIX + name for group in GROUPS for name in group} | {
    name: name for name in ("NASFLOW_S3_CA", "NASFLOW_S3_IDENTITY", "NASFLOW_S3_PATIENCE")
}


def resolved(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the settings under their standard names. A prefixed variable hides all standard variables in its group."""
    settings = {name: value.strip() for name, value in environment.items()}
    for group in GROUPS:
        prefixed = {name: settings.get(OWN_PREFIX + name, "") for name in group}
        if any(prefixed.values()):
            settings |= prefixed
    return settings


def first_set(settings: Mapping[str, str], names: tuple[str, ...]) -> str | None:
    """Return the first non-empty value among the named settings."""
    return next(filter(None, map(settings.get, names)), None)


def endpoint_variable(settings: Mapping[str, str]) -> str:
    """Name the variable that the endpoint comes from, for an error message."""
    return next(filter(settings.get, ENDPOINTS), ENDPOINTS[-1])
