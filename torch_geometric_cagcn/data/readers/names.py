"""The usual names of columns."""

import re
import unicodedata
from functools import lru_cache
from itertools import product

ADDRESSES = "postcode", "postno", "postnumber", "stock"
STARS = "rating", "ratings", "bookrating", "stars", "starrating", "overall"
AMOUNTS = "weight", "playcount", "plays", "count", "quantity", "qty"
# These can as well say where or how something was bought, as what.
VAGUE = r"(business|venue|place|location|post|content|listing|offer|stock$)"
GOODS = r"(lineitem|item|product|prod|article|movie|book|track)(name|title|sku)$"


def _ids(stems: str) -> dict[str, str]:
    """Every spelling of an id's name, with the thing that it identifies."""
    endings = "id", "ids", "idx", "key", "uuid", "no", "number", "code", ""
    names = {stem + end: stem for stem in stems.split() for end in endings}
    return {name: stem for name, stem in names.items() if name not in ADDRESSES}


def _each(names: str) -> list[dict[str, str]]:
    return [{name: name} for name in names.split()]


# A name counts only if the file has none from an earlier group. Two names from one
# group are rivals, unless they belong to the same thing, as `user` and `user_id` do.
USUAL_NAMES: dict[str, list[dict[str, str]]] = {
    "user": [
        _ids(
            "user customer cust client member visitor reviewer buyer shopper account "
            "person player reader listener viewer subscriber student learner"
        )
        | {"uid": "user", "users": "user"},
        _ids("username customername email customeremail login profile"),
        _ids("session usersession playlist"),
        _ids("u source src from"),
    ],
    "item": [
        _ids(
            "item product prod movie film book song track artist album article video "
            "game app anime business venue place location poi recipe news post content "
            "course listing offer stock sku asin isbn"
        )
        | {"iid": "item", "items": "item"},
        _ids("parentasin lineitemsku variant"),
        _ids(
            "itemname productname title movietitle booktitle trackname artistname "
            "lineitemname page url"
        ),
        _ids("i target dst destination to"),
        _ids("prodname recommendeditems recommendations recommendation recs itemlist"),
    ],
    "rating": _each(" ".join([*STARS, "score", "rate", "label", *AMOUNTS])),
    "time": _each(
        "timestamp ts datetime eventtime eventtimestamp unixreviewtime unixtime "
        "createdat created orderdate invoicedate purchasedate eventdate "
        "transactiondate reviewdate ratedat tdat date time"
    ),
    "event": _each(
        "eventtype event eventname action actiontype behavior behaviortype behaviour "
        "interactiontype"
    ),
    "rank": _each("rank ranking position pos"),
    "score": _each(
        "score scores prediction pred predictedrating predictedscore est estimate "
        "relevance probability rating"
    ),
    "title": _each(
        "title movietitle booktitle itemname productname name description prodname "
        "itemtitle producttitle articlename moviename trackname"
    ),
    "category": _each(
        "category categoryname categories genre genres productgroupname producttype "
        "department type categoryid"
    ),
    "key": _each("id"),  # In a file of items.
}


@lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """Without case, punctuation, RecBole's ``:token`` type or a remark in brackets."""
    name = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r":(token|float)(_seq)?$|\(.*\)$|[\W_]", "", name)


def is_usual(role: str, name: str) -> bool:
    return bool(usual_columns(role, [name]))


def usual_columns(role: str, header: list[str]) -> list[int]:
    """The positions of the columns whose names suit ``role`` best."""
    whole = [plain(name) for name in header]
    nested = [plain(name.rpartition(".")[2]) for name in header]  # As `input.userId`.
    for names, group in product((whole, nested), USUAL_NAMES[role]):
        if found := [position for position, name in enumerate(names) if name in group]:
            specific = {group[names[p]] for p in found if names[p] != group[names[p]]}
            found = [p for p in found if names[p] not in specific]
            if role == "item" and re.match(VAGUE, names[found[0]]):
                found += [p for p, name in enumerate(names) if re.match(GOODS, name)]
            return found
    return []
