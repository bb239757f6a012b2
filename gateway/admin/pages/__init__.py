"""The routes of the status page, the validator's page and the validator's API."""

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
