"""What a person or a CI job asks of the gateway: the validator, its API, and the status page."""

from gateway.admin.pages import api, files, status

PAGES = {
    ("GET", "/"): status.status_page,
    ("GET", "/validate"): files.validator_page,
    ("GET", "/api/validate"): api.validate,
    ("POST", "/api/validate"): api.validate,
    ("GET", "/openapi.json"): files.served("openapi.json", "application/json"),
    ("GET", "/static/style.css"): files.served("style.css", "text/css"),
    ("GET", "/static/validate.js"): files.served("validate.js", "text/javascript"),
    ("GET", "/static/icon.svg"): files.served("icon.svg", "image/svg+xml"),
}
