"""The fields of an AgentCard and of its security schemes, in A2A 0.3 and 1.0.

The security reader, the card writer, the validator and the signature check all read these tables. Each row gives a
field's name, its type, and its presence in 0.3 and in 1.0. Served cards and reports list fields in the order of the
rows, and a change to the 1.0 column changes the bytes that a signature is checked against.
"""

from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from gateway.protocol.bindings.dialect import Version
from gateway.protocol.text import snake_case


class Presence(Enum):
    """How one version of A2A defines a field."""

    REQUIRED = auto()
    OPTIONAL = auto()
    """The field may be left out, which differs from its being empty or false."""
    IMPLICIT = auto()
    """The field may be left out, which is the same as its being empty or false (protobuf's implicit presence)."""
    ABSENT = auto()
    """The version has no such field."""


REQUIRED, OPTIONAL, IMPLICIT, ABSENT = Presence.REQUIRED, Presence.OPTIONAL, Presence.IMPLICIT, Presence.ABSENT

FieldType: TypeAlias = "type | ListOf | MapOf | ObjectType"
"""A plain type is `str`, `bool`, or `dict` for an object whose content is taken as it is."""


class ListOf(NamedTuple):
    item: FieldType


class MapOf(NamedTuple):
    """An object whose keys are chosen by the card's author."""

    value: FieldType


class Field(NamedTuple):
    name: str
    type: FieldType
    in_03: Presence
    in_10: Presence

    def presence_in(self, version: Version) -> Presence:
        return self.in_03 if version == "0.3" else self.in_10

    def exists_in(self, version: Version) -> bool:
        return self.presence_in(version) is not ABSENT

    @property
    def is_required(self) -> bool:
        """Whether either version requires the field."""
        return REQUIRED in (self.in_03, self.in_10)


class ObjectType:
    """An object with a fixed set of fields."""

    def __init__(self, *rows: tuple[str, FieldType, Presence, Presence]) -> None:
        self.fields = tuple(Field(*row) for row in rows)
        self.by_spelling = {key: field for field in self.fields for key in (field.name, snake_case(field.name))}
        """The fields by their names in both camelCase and snake_case."""

    def find(self, name: str, version: Version) -> Field | None:
        """Return the field that has exactly this name in this version."""
        field = self.by_spelling.get(name)
        return field if field and field.name == name and field.exists_in(version) else None


class SchemeType(NamedTuple):
    """A type of security scheme. 0.3 names it in a field `type`; 1.0 puts the fields inside an object `wrapper`."""

    wrapper: str
    body: ObjectType


# fmt: off
#    name                                 type                          0.3       1.0
AUTHORIZATION_CODE_FLOW = ObjectType(
    ("authorizationUrl",                  str,                          REQUIRED, REQUIRED),
    ("tokenUrl",                          str,                          REQUIRED, REQUIRED),
    ("refreshUrl",                        str,                          OPTIONAL, IMPLICIT),
    ("scopes",                            dict,                         REQUIRED, REQUIRED),
    ("pkceRequired",                      bool,                         ABSENT,   IMPLICIT),
)
CLIENT_CREDENTIALS_FLOW = ObjectType(
    ("tokenUrl",                          str,                          REQUIRED, REQUIRED),
    ("refreshUrl",                        str,                          OPTIONAL, IMPLICIT),
    ("scopes",                            dict,                         REQUIRED, REQUIRED),
)
IMPLICIT_FLOW = ObjectType(
    ("authorizationUrl",                  str,                          REQUIRED, IMPLICIT),
    ("refreshUrl",                        str,                          OPTIONAL, IMPLICIT),
    ("scopes",                            dict,                         REQUIRED, IMPLICIT),
)
PASSWORD_FLOW = ObjectType(
    ("tokenUrl",                          str,                          REQUIRED, IMPLICIT),
    ("refreshUrl",                        str,                          OPTIONAL, IMPLICIT),
    ("scopes",                            dict,                         REQUIRED, IMPLICIT),
)
DEVICE_CODE_FLOW = ObjectType(
    ("deviceAuthorizationUrl",            str,                          ABSENT,   REQUIRED),
    ("tokenUrl",                          str,                          ABSENT,   REQUIRED),
    ("refreshUrl",                        str,                          ABSENT,   IMPLICIT),
    ("scopes",                            dict,                         ABSENT,   REQUIRED),
)
# A 1.0 scheme holds only one flow. The 1.x SDK picks the first in this order, and so does the gateway.
OAUTH_FLOWS = ObjectType(
    ("authorizationCode",                 AUTHORIZATION_CODE_FLOW,      OPTIONAL, OPTIONAL),
    ("clientCredentials",                 CLIENT_CREDENTIALS_FLOW,      OPTIONAL, OPTIONAL),
    ("implicit",                          IMPLICIT_FLOW,                OPTIONAL, OPTIONAL),
    ("password",                          PASSWORD_FLOW,                OPTIONAL, OPTIONAL),
    ("deviceCode",                        DEVICE_CODE_FLOW,             ABSENT,   OPTIONAL),
)

API_KEY_SCHEME = ObjectType(
    ("type",                              str,                          REQUIRED, ABSENT),
    ("name",                              str,                          REQUIRED, REQUIRED),
    ("description",                       str,                          OPTIONAL, IMPLICIT),
    ("in",                                str,                          REQUIRED, ABSENT),
    ("location",                          str,                          ABSENT,   REQUIRED),
)
HTTP_SCHEME = ObjectType(
    ("type",                              str,                          REQUIRED, ABSENT),
    ("scheme",                            str,                          REQUIRED, REQUIRED),
    ("bearerFormat",                      str,                          OPTIONAL, IMPLICIT),
    ("description",                       str,                          OPTIONAL, IMPLICIT),
)
OAUTH2_SCHEME = ObjectType(
    ("type",                              str,                          REQUIRED, ABSENT),
    ("oauth2MetadataUrl",                 str,                          OPTIONAL, IMPLICIT),
    ("description",                       str,                          OPTIONAL, IMPLICIT),
    ("flows",                             OAUTH_FLOWS,                  REQUIRED, REQUIRED),
)
OPEN_ID_CONNECT_SCHEME = ObjectType(
    ("type",                              str,                          REQUIRED, ABSENT),
    ("openIdConnectUrl",                  str,                          REQUIRED, REQUIRED),
    ("description",                       str,                          OPTIONAL, IMPLICIT),
)
MUTUAL_TLS_SCHEME = ObjectType(
    ("type",                              str,                          REQUIRED, ABSENT),
    ("description",                       str,                          OPTIONAL, IMPLICIT),
)
SCHEME_TYPES = {
    "apiKey":        SchemeType("apiKeySecurityScheme",        API_KEY_SCHEME),
    "http":          SchemeType("httpAuthSecurityScheme",      HTTP_SCHEME),
    "oauth2":        SchemeType("oauth2SecurityScheme",        OAUTH2_SCHEME),
    "openIdConnect": SchemeType("openIdConnectSecurityScheme", OPEN_ID_CONNECT_SCHEME),
    "mutualTLS":     SchemeType("mtlsSecurityScheme",          MUTUAL_TLS_SCHEME),
}
WRAPPED_SCHEME = ObjectType(*((wrapper, body, ABSENT, OPTIONAL) for wrapper, body in SCHEME_TYPES.values()))

SCOPE_LIST = ObjectType(
    ("list",                              ListOf(str),                  ABSENT,   IMPLICIT),
)
SECURITY_REQUIREMENT = ObjectType(
    ("schemes",                           MapOf(SCOPE_LIST),            ABSENT,   IMPLICIT),
)

SUPPORTED_INTERFACE = ObjectType(
    ("url",                               str,                          ABSENT,   REQUIRED),
    ("protocolBinding",                   str,                          ABSENT,   REQUIRED),
    ("protocolVersion",                   str,                          ABSENT,   REQUIRED),
    ("tenant",                            str,                          ABSENT,   IMPLICIT),
)
ADDITIONAL_INTERFACE = ObjectType(
    ("url",                               str,                          REQUIRED, ABSENT),
    ("transport",                         str,                          REQUIRED, ABSENT),
)
PROVIDER = ObjectType(
    ("organization",                      str,                          REQUIRED, REQUIRED),
    ("url",                               str,                          REQUIRED, REQUIRED),
)
EXTENSION = ObjectType(
    ("uri",                               str,                          REQUIRED, IMPLICIT),
    ("description",                       str,                          OPTIONAL, IMPLICIT),
    ("required",                          bool,                         OPTIONAL, IMPLICIT),
    ("params",                            dict,                         OPTIONAL, OPTIONAL),
)
CAPABILITIES = ObjectType(
    ("streaming",                         bool,                         OPTIONAL, OPTIONAL),
    ("pushNotifications",                 bool,                         OPTIONAL, OPTIONAL),
    ("stateTransitionHistory",            bool,                         OPTIONAL, ABSENT),
    ("extensions",                        ListOf(EXTENSION),            OPTIONAL, IMPLICIT),
    ("extendedAgentCard",                 bool,                         ABSENT,   OPTIONAL),
)
SKILL = ObjectType(
    ("id",                                str,                          REQUIRED, REQUIRED),
    ("name",                              str,                          REQUIRED, REQUIRED),
    ("description",                       str,                          REQUIRED, REQUIRED),
    ("tags",                              ListOf(str),                  REQUIRED, REQUIRED),
    ("examples",                          ListOf(str),                  OPTIONAL, IMPLICIT),
    ("inputModes",                        ListOf(str),                  OPTIONAL, IMPLICIT),
    ("outputModes",                       ListOf(str),                  OPTIONAL, IMPLICIT),
    ("security",                          ListOf(dict),                 OPTIONAL, ABSENT),
    ("securityRequirements",              ListOf(SECURITY_REQUIREMENT), ABSENT,   IMPLICIT),
)
SIGNATURE = ObjectType(
    ("protected",                         str,                          REQUIRED, REQUIRED),
    ("signature",                         str,                          REQUIRED, REQUIRED),
    ("header",                            dict,                         OPTIONAL, OPTIONAL),
)
CARD = ObjectType(
    ("name",                              str,                          REQUIRED, REQUIRED),
    ("description",                       str,                          REQUIRED, REQUIRED),
    ("version",                           str,                          REQUIRED, REQUIRED),
    ("supportedInterfaces",               ListOf(SUPPORTED_INTERFACE),  ABSENT,   REQUIRED),
    ("url",                               str,                          REQUIRED, ABSENT),
    ("preferredTransport",                str,                          OPTIONAL, ABSENT),
    ("protocolVersion",                   str,                          OPTIONAL, ABSENT),
    ("additionalInterfaces",              ListOf(ADDITIONAL_INTERFACE), OPTIONAL, ABSENT),
    ("capabilities",                      CAPABILITIES,                 REQUIRED, REQUIRED),
    ("defaultInputModes",                 ListOf(str),                  REQUIRED, REQUIRED),
    ("defaultOutputModes",                ListOf(str),                  REQUIRED, REQUIRED),
    ("skills",                            ListOf(SKILL),                REQUIRED, REQUIRED),
    ("provider",                          PROVIDER,                     OPTIONAL, OPTIONAL),
    ("documentationUrl",                  str,                          OPTIONAL, OPTIONAL),
    ("iconUrl",                           str,                          OPTIONAL, OPTIONAL),
    # In 0.3 a scheme has no wrapper: it is one of the bodies in SCHEME_TYPES.
    ("securitySchemes",                   MapOf(WRAPPED_SCHEME),        OPTIONAL, IMPLICIT),
    ("security",                          ListOf(dict),                 OPTIONAL, ABSENT),
    ("securityRequirements",              ListOf(SECURITY_REQUIREMENT), ABSENT,   IMPLICIT),
    ("signatures",                        ListOf(SIGNATURE),            OPTIONAL, IMPLICIT),
    ("supportsAuthenticatedExtendedCard", bool,                         OPTIONAL, ABSENT),
    # Neither version has this name for the field above, but the gateway reads it as the same.
    ("supportsExtendedAgentCard",         bool,                         ABSENT,   ABSENT),
)
# fmt: on
