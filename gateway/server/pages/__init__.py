"""What a person or a CI job asks of the gateway: the validator, its API, and the status page."""

from gateway.server.pages import api

PAGES = {
    ("GET", "/api/validate"): api.validate,
    ("POST", "/api/validate"): api.validate,
}
