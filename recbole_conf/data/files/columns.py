"""Which column of a table is the user, the item, the rating and the time."""

import re
from collections.abc import Mapping, Sequence

from recbole_conf.config.errors import UserError, suggest

# By the setting that names the column outright. A name in an earlier group wins over one in a later group.
_USUAL = {
    "USER_ID_FIELD": (
        "userid",
        "uid customerid reviewerid memberid visitorid householdid householdkey clientid accountid buyerid shopperid"
        " personid",
        "user customer reviewer member critic visitor client",
        "username customername",
    ),
    "ITEM_ID_FIELD": (
        "itemid",
        "iid movieid productid bookid artistid jokeid songid trackid businessid animeid asin isbn",
        "parentasin sku skuid stockcode productcode itemcode articleid gameid videoid contentid",
        "item movie film product book artist song",
        "title",
    ),
    "RATING_FIELD": (
        "rating",
        "ratings userrating bookrating starrating stars overall score",
        "label liked",
        "eventvalue",
    ),
    "TIME_FIELD": (
        "timestamp",
        "unixreviewtime datetime ratedat ts",
        "createdat eventtime eventtimestamp eventdate invoicedate orderdate purchasedate transactiondate tdat",
        "date time",
    ),
}
_GRAPH = {
    "head_id": "HEAD_ENTITY_ID_FIELD",
    "tail_id": "TAIL_ENTITY_ID_FIELD",
    "relation_id": "RELATION_ID_FIELD",
    "entity_id": "ENTITY_ID_FIELD",
}
ROLES = tuple(_USUAL)
_KIND_NAMES = (
    "eventtype",
    "eventkind event eventname action actiontype behavior behaviortype behaviour",
    "kind type",
)
_LIKE_A_TIME = re.compile(r"time|date|(?:^|[\W_])(?:at|on|dt|ts)$|[a-z](?-i:At|On|Dt|Ts)$", re.IGNORECASE)
_OF_ANOTHER_TIME = re.compile(
    r"birth|dob|releas|publish|premier|launch|signup|regist|join|since|expir|updat|modif"
)
_NAMES_FOR_IDS = ("title", "username", "customername")
_LIKE_AN_ID = re.compile(r"(id|code|sku|asin|isbn|key|number)$")
_OF_AN_EVENT = re.compile(
    r"order|invoice|session|review(?!er)|transaction|event|basket|store|category|zip|post|country"
)
_DESCRIBING = re.compile(
    r"genre|year|tag|text|body|comment|summary|description|price|quantity|author|director|date|time|helpful|verified"
    r"|^(age|gender|sex|index|rank|known|mean|std|lower|upper|hit)$|confidence|^unnamed"
)
_TYPED = re.compile(r"(.*):(token_seq|float_seq|token|float)", re.IGNORECASE | re.DOTALL)


def typed(cell: str) -> tuple[str, str | None]:
    """`rating:float` -> the name and the atomic type; None for the type of a plain name."""
    match = _TYPED.fullmatch(cell)
    return (match[1].strip(), match[2].lower()) if match else (cell, None)


def _folded(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def matches(names: Sequence[str], field: str, role: str | None) -> list[int]:
    """The positions that could be `field`. Under its default name, a role's usual names count too."""
    folded = [_folded(name) for name in names]
    usual = _USUAL[role] if role and _folded(field) == _USUAL[role][0] else ()
    for group in ([_folded(field)], *map(str.split, usual)):
        if found := [place for place, name in enumerate(folded) if name in group]:
            return [names.index(field)] if names.count(field) == 1 else found
    return []


def is_like_an_id(name: str) -> bool:
    return bool(_LIKE_AN_ID.search(_folded(name)))


def is_like_a_time(name: str) -> bool:
    return bool(_LIKE_A_TIME.search(name))


def is_of_another_time(name: str) -> bool:
    """Whether its dates are of the user or the item, and not of the event."""
    return bool(_OF_ANOTHER_TIME.search(_folded(name)))


def kind_column(names: Sequence[str], field: str | None) -> int | None:
    """The position of the column that says what kind of event a row is."""
    folded = [_folded(name) for name in names]
    for group in (
        () if field is None else _KIND_NAMES if _folded(field) == _KIND_NAMES[0] else (_folded(field),)
    ):
        if len(found := [place for place, name in enumerate(folded) if name in group.split()]) == 1:
            return found[0]
    return None


def locate_columns(
    source: object, names: Sequence[str], fields: Sequence[str], roles: Mapping[str, str]
) -> dict[str, int]:
    """The position of each field. Ratings and times may be absent, unless a setting gave them a name."""
    places: dict[str, int] = {}
    for field in fields:
        role = roles.get(field)
        # A column that is asked for under its own name stands in for nothing else.
        free = ["" if name != field and name in fields else name for name in names]
        found, setting = matches(free, field, role), role or _GRAPH.get(field, "load_col")
        if len(found) > 1:
            rivals = " and ".join(f"'{names[place]}'" for place in found)
            raise UserError(
                f"In {source}, the columns {rivals} could each be {field}. Name one with {setting}."
            )
        if found and found[0] not in places.values():
            places[field] = found[0]
        elif not (role and field in ("rating", "timestamp")):
            raise UserError(
                f"{source} has no column '{field}'; its columns are {', '.join(names[:30])}."
                f"{suggest(field, names)} {setting} names the column to read."
            )
    for field, place in places.items():
        if field in roles and _folded(field) != _folded(names[place]) in _NAMES_FOR_IDS:
            _refuse_name_beside_id(source, names, places, field, roles[field])
    return places


def _refuse_name_beside_id(
    source: object, names: Sequence[str], places: Mapping[str, int], field: str, role: str
) -> None:
    """A title may be a review's, and two people may share a name."""
    for place, name in enumerate(names):
        if place not in places.values() and _could_be_id(_folded(name), role):
            raise UserError(
                f"In {source}, the columns '{names[places[field]]}' and '{name}' could each be {field}. "
                f"Name one with {role}."
            )


def _could_be_id(name: str, role: str) -> bool:
    """Items go by any word, such as hotel, so for them it is any column that is not plainly something else."""
    if not name or _OF_AN_EVENT.match(name):
        return False
    if _LIKE_AN_ID.search(name):
        return True
    is_usual = any(name in group.split() for groups in _USUAL.values() for group in groups)
    return role == "ITEM_ID_FIELD" and not is_usual and not _DESCRIBING.search(name)
